"""Recognising `observables` that amount to 3x2pt in CosmoLike's order."""

from dataclasses import replace

from jaxemu.lensing.layout import PROBE_TRACERS, Layout
from jaxemu.lensing.survey import Survey


def simplify_layout(survey: Survey) -> Survey:
    """Return the same survey with `theta_edges` in place of `observables`, if that is possible."""
    layout = survey.layout
    if survey.observables is None or survey.tracers or layout.theta_edges is None:
        return survey
    for x in layout.observables:
        if getattr(x.statistic, "kind", None) != x.probe or x.tracers != PROBE_TRACERS[x.probe]:
            return survey
    standard = Layout.from_probes(layout.n_source, layout.n_lens, layout.theta_edges, layout.probes)
    if (standard.blocks, standard.size) != (layout.blocks, layout.size):
        return survey
    return replace(survey, observables=None, theta_edges=layout.theta_edges)
