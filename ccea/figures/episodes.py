"""Plots and animations of one episode."""

import io
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial import KDTree

from ccea.figures.canvas import get_or_create_axes
from domains import Domain
from domains.parts.drawing import add_legend
from domains.scene import Scene
from domains.validation import check_integer, check_number, format_mismatch

_LAST_FRAME_MILLISECONDS = 1500
#: Of a GIF's 256 colours, this many are the most frequent ones, exactly. The others approximate the remaining pixels.
_EXACT_COLOUR_COUNT = 128
#: Draws a scene on axes: `Domain.draw`, or a function that adds an overlay to it.
_DrawFunction = Callable[[Axes, Scene], None]


def plot_episode(draw: _DrawFunction, scene: Scene, score: float, axes: Axes | None = None) -> Figure:
    """Plot the whole of `scene`, with `score` in the title."""
    figure, axes = get_or_create_axes(axes, (4.6, 4.9))
    draw(axes, scene)
    axes.set_title(f"G = {score:.4g}", fontsize=10, loc="left")
    if axes.get_legend_handles_labels()[0]:
        add_legend(axes, loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=3, frameon=False, fontsize=8)
    axes.tick_params(labelsize=8)
    return figure


def render_rgb_image(domain: Domain, scene: Scene) -> NDArray[np.uint8]:
    """Return an RGB image of `scene`, (height, width, 3)."""
    figure, axes = get_or_create_axes(None, (4.8, 4.8))
    domain.draw(axes, scene)
    axes.set_title(f"step {len(scene.path) - 1}", fontsize=10, loc="left")
    figure.set_dpi(100)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def _convert_to_shared_palette(images: list[Image.Image]) -> list[Image.Image]:
    """Return RGB `images` with one palette, so that a GIF stores only the pixels that change.

    Pillow's own quantisation averages similar colours, which tints pale areas differently in each animation.
    """
    pixel_counts: Counter[Any] = Counter()
    for image in images:
        pixel_counts.update({colour: count for count, colour in image.getcolors(image.width * image.height) or ()})
    colours = np.array([colour for colour, _ in pixel_counts.most_common()], np.uint8)
    palette = colours[:_EXACT_COLOUR_COUNT]
    if len(other_colours := colours[_EXACT_COLOUR_COUNT:]):
        centres: Any = Image.fromarray(other_colours[None]).quantize(255 - _EXACT_COLOUR_COUNT).getpalette()
        palette = np.concatenate([palette, np.array(centres, np.uint8).reshape(-1, 3)])
    palette_indices = np.zeros((256, 256, 256), np.uint8)  # by red, green and blue
    palette_indices[*colours.T] = KDTree(palette).query(colours)[1]
    indexed_images = [Image.fromarray(palette_indices[*np.moveaxis(np.asarray(image), -1, 0)]) for image in images]
    for image in indexed_images:
        image.putpalette(palette.tobytes())
    return indexed_images


def render_gif(draw: _DrawFunction, scene: Scene, score: float, frames: int, fps: int) -> bytes:
    """Return a GIF of up to `frames` evenly spaced steps of `scene`, at `fps` frames per second."""
    check_integer("frames", frames, 2, 1000)
    if not 0.1 <= check_number("fps", fps) <= 50:
        raise ValueError(format_mismatch("fps", "in [0.1, 50]", fps))
    figure = plot_episode(draw, scene, score)
    axes = figure.axes[0]
    step_count = len(scene.path) - 1
    canvas = FigureCanvasAgg(figure)
    figure.set_dpi(90)
    canvas.draw()
    figure.set_layout_engine("none")  # all frames keep the layout and limits of the whole episode
    limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
    images = []
    for step in np.unique(np.linspace(0, step_count, frames).round().astype(int)):
        for artist in (*axes.collections, *axes.patches, *axes.texts, *axes.lines, *axes.images):
            artist.remove()
        draw(axes, Scene(scene.path[: step + 1], scene.state))
        axes.set(**limits)
        axes.set_title(f"step {step} of {step_count}", fontsize=10, loc="right")
        canvas.draw()
        images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    images = _convert_to_shared_palette(images)
    durations, buffer = [1000 / fps] * (len(images) - 1) + [_LAST_FRAME_MILLISECONDS], io.BytesIO()
    images[0].save(buffer, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)
    return buffer.getvalue()
