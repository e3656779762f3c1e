"""One image with its boxes, its scene graph and its caption, as a figure for a report."""

import io
import os
import posixpath
import textwrap

from PIL import Image, ImageDraw, ImageFont

from relray.errors import ImageError, RelrayError
from relray.explorer.layout import Graph, lay_out
from relray.explorer.scenes import Scene, find_scene
from relray.imaging.decode import decode
from relray.storage.fetch import fetch_uri
from relray.storage.folder import open_folder
from relray.storage.selection import extension
from relray.storage.uris import absolute
from relray.tables.output import Output

FORMATS = {"png": "PNG", "jpg": "JPEG", "jpeg": "JPEG", "pdf": "PDF"}
PHOTO_SIDE = 1200  # the longer one, in pixels
MARGIN = 32
GRAPH_SCALE = 1.6
SMOOTHING = 2  # Pillow draws jagged shapes, so the graph is drawn this much larger, then reduced
INK, FAINT_INK, PAPER = "#14161c", "#7a8190", "white"


def write_figure(output: str, image: str, file: str, min_score: float) -> str | None:
    """Draws `image` of `output` into `file`. Gives a warning, if one is due."""
    destination = absolute(file)
    if extension(destination) not in FORMATS:
        raise RelrayError(f"Cannot write {file}: end its name in .png, .jpg or .pdf.")
    scene = Output(output).read(lambda snapshot: find_scene(snapshot, image))
    uri = scene.image["uri"]
    if os.path.realpath(destination) == os.path.realpath(uri):
        raise RelrayError(f"{file} is the image itself: give the figure another name.")
    try:
        photo = decode(fetch_uri(uri), PHOTO_SIDE).image
    except ImageError as error:
        raise RelrayError(f"Cannot draw {uri}, which the tables point to: {error}") from error
    figure, data = draw_figure(scene.above(min_score), photo), io.BytesIO()
    figure.save(data, FORMATS[extension(destination)], quality=92)
    folder, name = posixpath.split(destination)
    open_folder(folder).write(name, data.getvalue())
    return scene.file_warning()


def draw_figure(scene: Scene, photo: Image.Image) -> Image.Image:
    panels = [_draw_boxes(scene, photo)]
    if scene.objects:
        panels.append(_draw_graph(lay_out(scene)))
    width = sum(panel.width + MARGIN for panel in panels) + MARGIN
    height = max(panel.height for panel in panels)
    caption = textwrap.wrap(scene.image["caption"] or "", max(width // 16, 1))

    figure = Image.new("RGB", (width, height + 2 * MARGIN + 48 * len(caption)), PAPER)
    left = MARGIN
    for panel in panels:
        figure.paste(panel, (left, MARGIN + (height - panel.height) // 2))
        left += panel.width + MARGIN
    for number, line in enumerate(caption, 1):
        place = MARGIN, MARGIN + height + 48 * number
        ImageDraw.Draw(figure).text(place, line, INK, ImageFont.load_default(28), "ls")
    return figure


def _draw_boxes(scene: Scene, photo: Image.Image) -> Image.Image:
    width, height = scene.image["width"], scene.image["height"]
    scale = PHOTO_SIDE / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    canvas = photo.resize(size, Image.Resampling.LANCZOS)
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(18)
    boxes = [(row, [row[k] * scale for k in ("x1", "y1", "x2", "y2")]) for row in scene.objects]
    for row, box in reversed(boxes):
        draw.rounded_rectangle(box, 4, outline=row["colour"], width=3)
    for row, (x, y, _, _) in reversed(boxes):  # above every outline, and the surest on top
        text = " ".join(f"{row['name']} {row['score']:.0%}".split())
        length = font.getlength(text) + 14
        x, y = max(0, min(x, canvas.width - length)), max(0, y - 24)
        draw.rounded_rectangle((x, y, x + length, y + 26), 4, row["colour"])
        draw.text((x + 7, y + 13), text, INK, font, "lm")
    return canvas


def _draw_graph(graph: Graph) -> Image.Image:
    scale = GRAPH_SCALE * SMOOTHING
    canvas = Image.new("RGB", (round(graph.width * scale), round(graph.height * scale)), PAPER)
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(13 * scale)
    for arrow in graph.arrows:
        draw.line([(x * scale, y * scale) for x, y in arrow.line], FAINT_INK, round(1.3 * scale))
        draw.polygon([(x * scale, y * scale) for x, y in arrow.head], FAINT_INK)
    for node in graph.nodes:
        x, y, width, height = (n * scale for n in (node.x, node.y, node.width, node.height))
        pill = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        draw.rounded_rectangle(pill, 8 * scale, node.colour or PAPER)
        draw.text((x, y), " ".join(node.text.split()), INK, font, "mm")
    return canvas.reduce(SMOOTHING)
