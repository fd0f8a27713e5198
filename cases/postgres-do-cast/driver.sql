-- A sale on a pooled connection: a look-up, then an anonymous block whose assignments need casts.
\set sku random(1, 20000)
\set wanted random(1, 5)
SELECT avg(price) FROM stock WHERE sku BETWEEN :sku AND :sku + 20;
DO $$
DECLARE
    cents bigint;
    label varchar(20);
    taken smallint := :wanted;
BEGIN
    SELECT price * 100 INTO cents FROM stock WHERE sku = :sku;
    label := cents * taken;
    UPDATE stock SET on_hand = on_hand - taken WHERE sku = :sku;
END $$;
