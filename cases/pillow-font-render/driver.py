"""Draws the axis labels of small charts, then shrinks and encodes them."""
import io

from pace import rounds
from PIL import Image, ImageDraw, ImageFont

font = ImageFont.load_default(10)


def draw_bars(number: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    chart = Image.new("RGB", (160, 90), "white")
    pen = ImageDraw.Draw(chart)
    for bar in range(8):
        pen.rectangle((bar * 20, (bar * 7 + number) % 70, bar * 20 + 14, 78), fill="navy")
    return chart, pen


def label_axis(pen: ImageDraw.ImageDraw) -> None:
    for tick in range(20):
        pen.text((tick * 8, 79), str(tick % 10), font=font, fill="black")


def encode_thumbnail(chart: Image.Image) -> bytes:
    out = io.BytesIO()
    chart.reduce(2).save(out, "JPEG")
    return out.getvalue()


for number in rounds():
    chart, pen = draw_bars(number)
    label_axis(pen)
    encode_thumbnail(chart)
