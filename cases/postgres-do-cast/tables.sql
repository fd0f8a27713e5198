CREATE TABLE stock (sku int PRIMARY KEY, price numeric(8, 2) NOT NULL, on_hand int NOT NULL);
INSERT INTO stock SELECT sku, sku % 900 / 10.0, 1000 FROM generate_series(1, 20000) sku;
ANALYZE stock;
