"""Turns batches of orders into Arrow arrays, filters them and writes an IPC stream."""
import random

import pyarrow as pa
import pyarrow.compute as pc
from pace import rounds

random.seed(1)
ORDER = pa.struct([("sku", pa.string()), ("count", pa.int64()), ("note", pa.string())])


def fetch_orders() -> list[dict[str, str | int]]:
    return [{"sku": f"item-{random.randrange(10**6)}", "count": random.randrange(5000), "note": random.randbytes(700).hex()}
            for _ in range(8)]


def orders_to_arrow(orders: list[dict[str, str | int]]) -> pa.StructArray:
    return pa.array(orders, type=ORDER)


def ship_large(column: pa.StructArray) -> int:
    batch = pa.RecordBatch.from_struct_array(column)
    batch = batch.filter(pc.greater(batch["count"], 2000))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().size


for _ in rounds():
    for _ in range(4):
        ship_large(orders_to_arrow(fetch_orders()))
