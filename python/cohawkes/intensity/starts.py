"""Where the choice of parts starts, and the intensity of received events that `inbox` needs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .layout import Parameters
from .objective import Objective
from .part import Intensity
from .parts import Age, Baseline, Cycle, Inbox, Kernel, Mix
from .selection import SAMPLE, Selection
from .stream import Stream


def plain_start(
    stream: Stream,
    plain: Parameters,
    mix: Mix,
    *,
    spread: float | None,
    count: int | None = None,
    learned: bool = True,
) -> Intensity:
    """From K identities' plain parameters, of shapes (K,) and (K, P).

    `spread` is 0 for no adaptation to the subject, and None to learn how much. `count` is the number
    of time scales if a setting fixes it, and `learned` whether their decays are.
    """
    kernel = replace(Kernel.empty(len(plain.baseline), spread), count=count, learned=learned)
    for decay in plain.decay.min(axis=0):
        kernel = kernel.widened(decay, 1 / stream.scales.longest_window if learned else 0.0)
    kernel = kernel.with_excitation(plain.excitation)
    kernel.logs[..., 1] = np.log(plain.decay - kernel.floor)
    kernel.centre[..., 1] = kernel.logs[..., 1].mean(axis=0)
    parts = mix, Baseline.at(plain.baseline, spread), kernel
    odd_rate = None if stream.suspects is None else stream.scales.rate
    return Intensity({part.key: part for part in parts}, odd_rate)


def fit_mail(model: Intensity, stream: Stream) -> Intensity | None:
    """What each subject receives: a process of its own, with bursts, fading and a cycle."""
    if Inbox not in model:
        return None
    mail = stream.as_mail().sample(SAMPLE / 8)[1]
    rate = np.array([max(mail.scales.rate, 1 / mail.scales.duration)])
    plain = Parameters(rate / 2, np.full((1, 1), 0.3), np.full((1, 1), 1 / np.median(mail.gaps)))
    start = plain_start(mail, plain, Mix.at(np.ones((1, 1))), spread=None)
    selection = Selection(
        Objective.of(mail), mail, None, among=(Kernel, Age, *[Cycle] * (Cycle in model))
    )
    return selection.add(selection.fit(start), selection.kinds()).point.model
