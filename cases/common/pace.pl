# A fixed amount of work in 300 rounds, spread over at least 3 seconds.
# CASE_SCALE=N multiplies the rounds and CASE_UNPACED=1 drops the waits.
use strict;
use warnings;
use Time::HiRes ();

sub rounds {
    my ($one_round) = @_;
    my $start = Time::HiRes::time();
    for my $number (0 .. 300 * ($ENV{CASE_SCALE} // 1) - 1) {
        $one_round->($number);
        my $wait = $start + ($number + 1) / 100 - Time::HiRes::time();
        Time::HiRes::sleep($wait) if $wait > 0 && !$ENV{CASE_UNPACED};
    }
    open my $done, '>', "$ARGV[0]/done" or die "done: $!";
    close $done;
}

1;
