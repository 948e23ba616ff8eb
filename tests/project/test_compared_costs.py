"""Costs that are summed from parts are those of the whole program, or nearly."""

import pytest

from crankwise.project import compared_costs
from crankwise.project.cache import Cache
from crankwise.project.staleness import provenance
from crankwise.trainer.study import Study
from crankwise.trainer.trained import fit_program
from support import campaign_of


def test_summed_costs_are_near_those_measured_whole_and_never_decide_a_close_budget(
    quick_study, monkeypatch
):
    campaign = campaign_of(quick_study)
    cached = Cache.of(campaign, provenance(campaign)["recordings"]).load()
    study = Study.open(campaign.plans, campaign.sources, earlier=cached)
    tasks = [study.task().with_model(kind=kind) for kind in ("ridge", "knn", "extra_trees")]
    tasks.append(tasks[0].with_parameters({"alpha": 2.0}))  # the same shape with other weights
    programs = [fit_program(study, task).program for task in tasks]
    whole = list(compared_costs.prices(campaign.config, programs, jobs=1))
    assert not any(price.summed for price in whole)

    monkeypatch.setattr(compared_costs, "MOST_MEASURED_WHOLE", 2)
    summed = list(compared_costs.prices(campaign.config, programs, jobs=1))
    for estimate, exact in zip(summed, whole, strict=True):
        assert estimate.summed and estimate.fits
        for cost in ("instructions", "flash_bytes", "ram_bytes", "share_of_cycle"):
            assert getattr(estimate, cost) == pytest.approx(getattr(exact, cost), rel=0.03)

    target = campaign.config.target.model_copy(update={"max_flash_bytes": whole[1].flash_bytes})
    tight = campaign.config.model_copy(update={"target": target})
    _, at_the_budget, far_past_it, _ = compared_costs.prices(tight, programs, jobs=1)
    assert at_the_budget == whole[1]
    assert far_past_it.summed and not far_past_it.fits
