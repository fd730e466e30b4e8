"""The scripted model's outages, which other tests rely on."""

import httpx2
import pytest

from supervisor_agents.scripted.script import Reply


@pytest.fixture
def http(model):
    with httpx2.Client(base_url=model.base_url, trust_env=False) as client:
        yield client


def test_it_goes_down_and_comes_back_on_the_same_port(model, http):
    model.play("Before.", Reply(text="Half", hold=True), "After.")
    assert "Before." in http.post("/messages", json={}).text

    with http.stream("POST", "/messages", json={}) as held:
        model.go_down()
        with pytest.raises(httpx2.TransportError):
            held.read()
    with pytest.raises(httpx2.ConnectError):
        http.post("/messages", json={})
    model.come_back()

    assert "After." in http.post("/messages", json={}).text


def test_failing_leaves_the_script_as_it_is(model, http):
    model.play("Kept.")

    with model.failing(Reply(status=529)):
        refusals = [http.post("/messages", json={}) for _ in range(2)]

    assert [(each.status_code, each.json()["error"]["type"]) for each in refusals] == [(529, "overloaded_error")] * 2
    assert "Kept." in http.post("/messages", json={}).text
