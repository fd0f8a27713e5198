# Totals by user and by item, and the hundred users who spent most.
{
    spent[$1] += $2
    orders[$1]++
    sold[$3][int($2 / 100)]++
    if (match($4, /^([0-9]+)[a-f]/, parts)) digits[length(parts[1])]++
}

END {
    PROCINFO["sorted_in"] = "@val_num_desc"
    for (user in spent) {
        printf "%s %d %.1f\n", user, orders[user], spent[user] / orders[user]
        if (++shown == 100) break
    }
    PROCINFO["sorted_in"] = "@ind_str_asc"
    for (item in sold) for (band in sold[item]) print item, band, sold[item][band]
    for (count in digits) print count, digits[count]
    print "rows", NR
}
