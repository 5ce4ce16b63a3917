import numpy as np
import pytest
from matplotlib import pyplot

import cohawkes as ch
from cohawkes import plots


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_every_model_draws_its_data(fitted):
    model, events = fitted
    assert len(plots.intensity(model, events).lines[1].get_xdata()) == events.lengths.max()
    assert plots.qq(model, events).lines[1].get_ydata().max() == model.residuals(events).max()
    assert len(plots.convergence(model).lines[0].get_ydata()) == len(model.report_.history)
    assert plots.forecast(model, events, 2).lines[1].get_ydata()[0] == events.lengths.max()


def test_the_kernel_plot_has_the_excitation_as_its_area(people):
    model = ch.Harmless(adaptation="none").fit(people.events, people.graph)
    areas = [
        np.trapezoid(line.get_ydata(), np.log10(line.get_xdata()))
        for line in plots.kernel(model).lines
    ]
    assert areas == pytest.approx(model.excitation_, rel=0.02)
    assert len(plots.identities(model).collections[0].get_offsets()) == 400
    assert len(plots.graph(model, people.graph).collections[0].get_offsets()) == 400


def test_cascade_plots_are_in_order_of_influence(coarse_truth):
    assert [
        tick.get_text() for tick in plots.ranking(coarse_truth.ranking()).get_yticklabels()
    ] == list("abdc")
    assert (
        plots.excitation(coarse_truth).images[0].get_array()[0, 3] == coarse_truth.excitation_[0, 2]
    )
