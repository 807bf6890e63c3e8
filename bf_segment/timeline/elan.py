"""ELAN's own files. Tiers become tracks, and dependent annotations get their times as ELAN shows them."""

from collections import defaultdict
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from bf_segment.errors import InputError
from bf_segment.timeline.annotation import Annotation, Interval, named_by_tier
from bf_segment.timeline.exchange import STAMP, Stamp
from bf_segment.timeline.media import file_name

type Times = dict[str, tuple[float, float]]  # start and end in milliseconds, by annotation


def _aligned(tier: Element, slots: dict[str, float]) -> Times:
    """Slots without a time are spread evenly between their neighbours, and added to `slots`."""
    ends = {
        element.attrib["ANNOTATION_ID"]: (element.attrib["TIME_SLOT_REF1"], element.attrib["TIME_SLOT_REF2"])
        for element in tier.iter("ALIGNABLE_ANNOTATION")
    }
    following = dict(ends.values())
    for first in [slot for slot in following if slot in slots]:
        chain = [first, following.pop(first)]
        while chain[-1] not in slots:
            chain.append(following.pop(chain[-1]))
        if len(chain) > 2:
            slots.update(zip(chain, np.linspace(slots[first], slots[chain[-1]], len(chain)).tolist(), strict=True))
    return {name: (slots[start], slots[end]) for name, (start, end) in ends.items()}


def _referring(tier: Element, times: Times) -> Times:
    """Annotations that refer to one parent share its time evenly."""
    children: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for element in tier.iter("REF_ANNOTATION"):
        previous = element.get("PREVIOUS_ANNOTATION")
        children[element.attrib["ANNOTATION_REF"]][element.attrib["ANNOTATION_ID"]] = [previous] if previous else []
    found: Times = {}
    for parent, siblings in children.items():
        edges = np.linspace(*times[parent], len(siblings) + 1).tolist()
        found.update(zip(TopologicalSorter(siblings).static_order(), pairwise(edges), strict=True))
    return found


def _times(root: Element) -> Times:
    timed = root.iterfind("TIME_ORDER/TIME_SLOT[@TIME_VALUE]")
    slots = {slot.attrib["TIME_SLOT_ID"]: float(int(slot.attrib["TIME_VALUE"])) for slot in timed}
    tiers = {tier.attrib["TIER_ID"]: tier for tier in root.iterfind("TIER")}
    parents = {name: [tier.attrib["PARENT_REF"]] if tier.get("PARENT_REF") else [] for name, tier in tiers.items()}
    times: Times = {}
    for name in TopologicalSorter(parents).static_order():
        times |= _aligned(tiers[name], slots) | _referring(tiers[name], times)
    return times


def _annotation(path: Path, root: Element) -> Annotation:
    stamp, times = Stamp.parse(root.findtext(f"HEADER/PROPERTY[@NAME='{STAMP}']")), _times(root)
    if (
        root.find("HEADER[@TIME_UNITS='PAL-frames']") is not None
        or root.find("HEADER[@TIME_UNITS='NTSC-frames']") is not None
    ):
        raise InputError("counts in frames, which ELAN itself does not support; its times must be milliseconds", path)
    links = {unquote(media.attrib["MEDIA_URL"]): media for media in root.iterfind("HEADER/MEDIA_DESCRIPTOR")}
    # Each linked file may begin at its own time. The one that shares this file's name counts, or else the first.
    link = min(links, key=lambda url: Path(file_name(url)).stem != path.stem, default=None)
    origin = int(links[link].get("TIME_ORIGIN", 0)) if link else 0
    intervals = []
    for tier in root.iterfind("TIER"):
        name = tier.attrib["TIER_ID"]
        track = tier.get("PARTICIPANT") or name if stamp and stamp.concurrent else name
        for element in tier.iterfind("ANNOTATION/*"):
            start, end = ((time + origin) / 1000 for time in times[element.attrib["ANNOTATION_ID"]])
            text = element.findtext("ANNOTATION_VALUE", "")
            place = f"tier '{name}', at {start - origin / 1000:.3f} s"
            intervals.append(Interval(start, end, text if stamp else text.strip(), track, place))
    annotation = Annotation(
        path,
        intervals,
        in_seconds=True,
        idle_gaps=True,
        media={file_name(link): None} if link else {},
        media_link=path.parent / links[link].get("RELATIVE_MEDIA_URL", link.removeprefix("file://")) if link else None,
    )
    annotation = named_by_tier(annotation)
    return stamp.applied_to(annotation) if stamp else annotation


def read_eaf(path: Path) -> Annotation:
    """An `.eaf` file. Any other XML is refused by the name of its root."""
    try:
        root = fromstring(path.read_bytes().lstrip())
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"is not valid XML: {error}", path) from None
    if root.tag != "ANNOTATION_DOCUMENT":
        raise InputError(f"is XML that begins with <{root.tag}>; of XML formats only ELAN's .eaf can be read", path)
    try:
        return _annotation(path, root)
    except (KeyError, TypeError, ValueError) as error:
        if isinstance(error, InputError) and error.file:
            raise
        raise InputError(f"is not as ELAN writes it ({error!r})", path) from None
