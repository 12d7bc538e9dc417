"""An explorer as self-contained HTML: native controls over pictures drawn in advance."""

import itertools
import json
import math
from html import escape

from dynkde.explore.controls import Control, Slider
from dynkde.explore.markup import CLASSES, asset, heading, picture, readout, stylesheet
from dynkde.explore.scene import Scene

MAX_BYTES = 1_500_000  # so that a page with a few explorers still loads on a phone
MAX_STATES = 2000  # every one is computed when the book is built


def fragment(scene: Scene) -> str:
    controls = list(scene.controls.values())
    inputs = "".join(map(_control, controls))
    if scene.samples > 1:
        inputs += "<button type='button'>Resample</button>"
    # The first picture is in the page itself, so that it shows and prints without scripts.
    pieces, words = scene.render([control.start for control in controls])
    markup = (
        f"<div class='{' '.join(CLASSES)}' role='group' aria-label='{escape(scene.title)}'>"
        f"{stylesheet()}{heading(scene.title)}<div class='dk-controls'>{inputs}</div>"
        f"{picture(scene.title, pieces)}{readout(words)}"
        f"<script type='application/json'>{_states(scene)}</script>"
        f"<script>{asset('explorer.js')}</script></div>"
    )
    _check_size(len(markup.encode()), "all its settings")
    return markup


def document(scene: Scene) -> str:
    return (
        "<!doctype html><html lang='en'><meta charset='utf-8'><link rel='icon' href='data:,'>"
        "<meta name='viewport' content='width=device-width,initial-scale=1'>"
        f"<meta name='color-scheme' content='light dark'><title>{escape(scene.title)}</title>"
        "<body style='max-width:50rem;margin:1rem auto;font-family:system-ui,sans-serif'>"
        f"{fragment(scene)}</body></html>"
    )


def _states(scene: Scene) -> str:
    """Return JSON in which each state lists its pieces by number, the readout last."""
    shape = [scene.samples, *(len(control.values) for control in scene.controls.values())]
    total = math.prod(shape)
    if total > MAX_STATES:
        raise ValueError(
            f"this explorer has {total:,} settings, and a page holds at most {MAX_STATES:,}; "
            "give its controls fewer values"
        )
    numbers: dict[str, int] = {}
    states, size = [], 0
    for seed, *positions in itertools.product(*map(range, shape)):
        pieces, words = scene.render(positions, seed)
        size += sum(len(piece) for piece in {*pieces, words} if piece not in numbers)
        states.append([numbers.setdefault(piece, len(numbers)) for piece in [*pieces, words]])
        _check_size(size, f"{len(states):,} of its {total:,} settings")
    data = {"shape": shape, "states": states, "pieces": list(numbers)}
    return json.dumps(data, separators=(",", ":"), ensure_ascii=False).replace("</", r"<\/")


def _check_size(size: int, drawn: str) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"this explorer is over the limit of {MAX_BYTES / 1e6:g} MB after {drawn}; "
            "give its controls fewer values, or its layers fewer points"
        )


def _control(control: Control) -> str:
    label, shown = escape(control.label), escape(control.names[control.start])
    common = f"aria-label='{label}' autocomplete='off'"
    if isinstance(control, Slider):
        return (
            f"<label><span>{label}: <b>{shown}</b></span><input type='range' {common} "
            f"min='0' max='{len(control.names) - 1}' value='{control.start}' "
            f"aria-valuetext='{shown}' data-names='{escape(json.dumps(control.names))}'></label>"
        )
    options = "".join(
        f"<option value='{position}'{' selected' * (position == control.start)}>"
        f"{escape(name)}</option>"
        for position, name in enumerate(control.names)
    )
    return f"<label><span>{label}: </span><select {common}>{options}</select></label>"
