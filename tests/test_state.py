"""A state takes new events, and then answers as the whole log would."""

import numpy as np
import pandas as pd
import pytest

import cohawkes as ch
from cohawkes import baselines

START = pd.Timestamp("2024-01-01")


def events_of(rows, **options):
    columns = (rows["time"], rows["sequence"], rows.get("source"))
    return ch.Events(*columns, target=rows.get("target"), **options)


def assert_agree(state, model, whole, horizon, within):
    found, right = (
        x.forecast(*a, horizon, n_paths=50) for x, a in ((state, ()), (model, (whole,)))
    )
    pd.testing.assert_frame_equal(found.iloc[:, :-3], right.iloc[:, :-3])
    difference = (found["expected"] - right["expected"]).abs().sum() / right["expected"].sum()
    assert difference <= within
    assert (state.p_alive() - model.p_alive(whole)).abs().mean() <= within


def test_updates_give_the_forecast_of_the_whole_log(fitted, tmp_path):
    model, events = fitted
    log = events.to_frame().query("sequence < 80")
    log = log[(log["sequence"] % 8 > 0) | (log["time"] > 7)]  # these arrive later
    options = {"step": events.step}
    model = model.clone().fit(past := events_of(log[log["time"] <= 7], end=7, **options))
    if isinstance(model, baselines.MLESep | baselines.MTL):
        with pytest.raises(ValueError, match="cannot keep a state"):
            model.state(past)
        return
    state = model.state(past)
    for number, end in enumerate(np.arange(7.5, 10.1, 0.5)):
        rows = log[log["time"].between(end - 0.5, end, inclusive="right")]
        state.update(events_of(rows, end=end, **options))
        if number == 2:
            state.save(tmp_path / "state")
            state = ch.load(tmp_path / "state")
    exact = not hasattr(model, "subjects") and "popularity" not in model.parts_
    whole = events_of(log[log["time"] <= 10], end=10, **options)
    assert_agree(state, model, whole, 2, 1e-9 if exact else 0.02)
    assert list(state.subjects()["events"]) == list(whole.lengths)
    assert list(state.subjects()["last"]) == list(whole.last_time)


@pytest.fixture(scope="module")
def chat():
    """Messages at a daily rhythm, each of which its target may answer."""
    rng = np.random.default_rng(0)
    time = rng.integers(40, size=4000) + rng.normal(0.6, 0.1, 4000)
    sender, target = rng.integers(150, size=(2, 4000))
    rows = []
    while len(time):
        rows.append(pd.DataFrame({"time": time, "sequence": sender, "target": target}))
        answered = rng.random(len(time)) < 0.45
        time = time[answered] + rng.exponential(1, answered.sum())
        sender, target = target[answered], sender[answered]
    log = pd.concat(rows).query("0 < time < 40 and sequence != target")
    return log.assign(time=(START + pd.to_timedelta(log["time"], "D")).dt.floor("us"))


@pytest.mark.parametrize("clock", ["instants", "dates", "zoned", "unix"])
def test_nightly_updates_on_any_clock(chat, clock, tmp_path):
    day, options = (chat["time"] - START).dt.days, {"unit": "seconds"} if clock == "unix" else {}
    time = {
        "instants": chat["time"],
        "dates": chat["time"].dt.normalize(),
        "zoned": chat["time"].dt.tz_localize("Asia/Kolkata"),
        "unix": (chat["time"] - pd.Timestamp(0)).dt.total_seconds(),
    }
    log = chat.assign(time=time[clock])
    past = events_of(log[day < 34], **options)
    model = ch.Hawkes().fit(past)
    assert "inbox" in model.parts_
    state = model.state(past)
    for night in range(34, 40):
        state.update(events_of(log[day == night], **options)).save(tmp_path / "state")
        state = ch.load(tmp_path / "state")
    assert_agree(state, model, events_of(log, **options), "1 day", 1e-6)
    with pytest.raises(ValueError, match="need their target"):
        state.update(ch.Events([state.end + (state.end - log["time"].min())], [0], **options))


def test_covariates_and_a_calendar_travel_with_the_state(tmp_path):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"channel": ["web", "shop"] * 100}, [f"c{j}" for j in range(200)])
    sale = np.arange(70) % 5 == 0
    calendar = pd.DataFrame({"sale": sale * 1.0}, pd.date_range(START, periods=70))
    counts = rng.poisson(np.outer(np.tile([0.1, 0.3], 100), 1 + 2 * sale[:50]))
    counts[190:, :45] = 0
    who, day = (np.repeat(x, counts[counts > 0]) for x in np.nonzero(counts))
    times = (START + pd.to_timedelta(day + rng.random(len(day)), "D")).floor("us")
    log = pd.DataFrame({"time": times, "sequence": people.index[who]})
    past = events_of(log[day < 45], covariates=people, calendar=calendar[:55])
    model = ch.Hawkes(parts=["covariates"]).fit(past)
    model.state(past).save(tmp_path / "state")
    state = ch.load(tmp_path / "state")
    with pytest.raises(ValueError, match="is new, so the new events need covariates"):
        state.update(events_of(log[day >= 45]))
    state.update(events_of(log[day >= 45], covariates=people, calendar=calendar[48:]))
    whole = events_of(log, covariates=people, calendar=calendar)
    assert_agree(state, model, whole, "14 days", 1e-6)


def test_exposure_travels_with_the_state(coarse_truth, tmp_path):
    sizes = ch.Exposure(list("abcd"), [0] * 4, [1, 2, 3, 4])
    later = ch.Exposure(list("abcda"), [6, 6, 6, 6, 8], [1, 2, 3, 4, 5])
    log = coarse_truth.simulate(10, 30, exposure=sizes, random_state=0).to_frame()
    old = log["time"] < 6
    coarse_truth.state(events_of(log[old], start=0, exposure=sizes)).save(tmp_path / "state")
    state = ch.load(tmp_path / "state").update(events_of(log[~old], exposure=later))
    whole = events_of(log, start=0, exposure=sizes.followed_by(later))
    assert_agree(state, coarse_truth, whole, 3, 1e-9)


@pytest.fixture
def state():
    past = ch.Events([1, 2, 3, 4, 5], [7, 7, 7, 8, 7], start=0)
    return baselines.GammaPoisson().fit(past).state(past).update(ch.Events([6, 7], [8, 9]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"events": ch.Events([6, 7], [8, 9])}, "already seen everything up to 7"),
        ({"events": ch.Events([7], [10])}, "1 of the 1 new events"),
        ({"events": ch.Events([6.5, 8, 9], [7, 8, 11])}, "1 of the 3 new events"),
        ({"events": ch.Events([8], [7], ["web"])}, "has sources"),
        ({"events": ch.Events([START], [7])}, "hold datetimes"),
        ({"events": ch.Events([9], [7]), "end": 8}, "before the end of the new events"),
        ({"end": 6}, "cannot go back"),
        ({}, "needs events"),
    ],
)
def test_a_refused_update_changes_nothing(state, change, message):
    before = state.subjects(), state.forecast(3), state.end
    with pytest.raises(ValueError, match=message):
        state.update(**change)
    assert state.subjects().equals(before[0]) and state.forecast(3).equals(before[1])
    assert state.end == before[2]


def test_a_date_cannot_be_added_twice():
    days = pd.date_range(START, periods=30).repeat(2)
    past = ch.Events(days[:-2], [0, 1] * 29)
    state = ch.Hawkes().fit(past).state(past).update(ch.Events(days[-2:-1], [0]))
    with pytest.raises(ValueError, match="already seen"):
        state.update(ch.Events(days[-1:], [1]))
    assert state.forecast("7 days")["start"][0] == pd.Timestamp("2024-01-31")


def test_quiet_time_counts_and_labels_match_their_text(state):
    busy = state.forecast(3, sequences=7)
    assert busy.iloc[0]["expected"] == state.forecast(3).iloc[0]["expected"]
    assert state.update(end=50).forecast(3, sequences=["7"])["expected"][0] < busy["expected"][0]
    state.update(ch.Events([51, 52], ["7", "ann"]))
    assert state.subjects()["events"].to_dict() == {7: 5, 8: 2, 9: 1, "ann": 1}
    with pytest.raises(ValueError, match="'bob', which the state has not seen"):
        state.p_alive(["ann", "bob"])


def test_a_state_has_a_fixed_size_and_sums_like_its_model(tmp_path):
    model, sizes = ch.Hawkes.from_params(1, 0.5, 2), []
    for end in (10, 300):
        events = model.simulate(end, 50, random_state=0)
        (state := model.state(events)).save(tmp_path / "state")
        sizes.append((tmp_path / "state").stat().st_size)
    assert sizes[1] < 1.05 * sizes[0]
    found, right = state.forecast(4, 2, ()), model.forecast(events, 4, 2, ())
    assert found.to_numpy() == pytest.approx(right.to_numpy(), rel=0.03)


def test_newcomers_and_identities_follow_the_updates(people):
    log = people.events.to_frame()
    log = log[log["time"] > log["sequence"] / 50]
    past, whole = events_of(log[log["time"] < 6]), events_of(log[log["time"] < 8])
    model = ch.Harmless(4).fit(past)
    state = model.state(past)
    assert (state.subjects()["identity"] == model.subjects()["identity"]).mean() > 0.97
    state.update(events_of(log.query("6 <= time < 8")))
    model.fit(events_of(log[log["time"] < 2]))  # the state keeps the model that it was made from
    found = state.forecast(2, by=(), arrivals=True)["expected"][0]
    right = state.model.forecast(whole, 2, by=(), arrivals=True)["expected"][0]
    assert found == pytest.approx(right, rel=0.03)
    assert found > state.forecast(2, by=())["expected"][0] + 50


def test_windows_must_end_together():
    with pytest.raises(ValueError, match="same time"):
        ch.Hawkes.from_params(1, 0.5, 1).state(ch.Events([1, 2], ["a", "b"], end="last"))
