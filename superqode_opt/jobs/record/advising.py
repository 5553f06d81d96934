"""What a gated run's record says to do: the size of the change, the advice and its command."""

from dataclasses import replace

from superqode_opt.core.progress import Plan
from superqode_opt.experiment.plan import confirm_pool
from superqode_opt.jobs.record.findings import Findings, results_of
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.runs.passages import passage_rows
from superqode_opt.runs.record import (
    RunRecord,
)
from superqode_opt.runs.resuming import OpenRun, resume_command
from superqode_opt.search.shrinking.cuts import untested_cuts
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.tokens import TokenCount
from superqode_opt.views import sizes, wording
from superqode_opt.views.advice import GoingOn, advise, on_untested_cuts


def with_size(
    record: RunRecord, job: Optimization, count: TokenCount, findings: Findings, candidate: Candidate
) -> RunRecord:
    decision = findings.proof.decision if findings.proof else None
    record = replace(
        record,
        tokens_before=count.of(candidate.baseline),
        tokens_after=count.of(candidate.snapshot),
        tokens_counted=sizes.counted(count, decision.comparison if decision else None),
        loss=decision.loss if decision else None,
        passages=passage_rows(findings.passages, candidate),
    )
    if decision and decision.loss and not decision.objection:
        summary = sizes.summary(record, record.held_in, record.held_out)
        return replace(record, summary=wording.with_loading(summary, decision.comparison.candidate))
    if record.verdict == "regressed" and any(row.fate == "cut" for row in sizes.touched_untested(record.passages)):
        note = "A task may need a passage that no held-in task does. Leave --cut-untested out, or hold that task in."
        return replace(record, notes=(*record.notes, note))
    if not job.objective.seeks_gain and not decision and all(each.fate != "blocked" for each in record.candidates):
        return replace(record, summary=sizes.nothing_to_cut(record))
    return record


def with_advice(
    record: RunRecord, job: Optimization, findings: Findings, going_on: GoingOn, adopt_trade: str
) -> RunRecord:
    if (advised := findings.advised) is None:
        wanted = "candidate both gained and" if job.objective.seeks_gain else "shorter version"
        return replace(record, advice="keep", advice_reason=f"No {wanted} passed the gate.")
    advice, held_out = advised.decision.advice, results_of(advised)[1]
    reason, command = advise(advised.decision, held_out, going_on)
    if advice in ("adopt", "trade"):
        is_a_trade = advised is findings.trade or findings.winner_is_a_trade
        command = adopt_trade if is_a_trade and job.artifact.path else record.adopt_command
    if job.guards_cuts and advice in ("adopt", "trade"):
        gained = advised.decision.gain is not None and advised.decision.gain.standing == "shown"
        if cuts := untested_cuts(job.artifact.snapshot, advised.candidate.snapshot, job.tasks.tasks, gained=gained):
            advice = "measure"
            reason, command = on_untested_cuts(cuts, going_on)
    if advised.decision.loss:
        reason = f"{sizes.saving(record)} {reason}"
    return replace(record, advice=advice, advice_reason=reason, advice_command=command)


def way_on(job: Optimization, options: PipelineOptions, run: OpenRun, plan: Plan, resume: str) -> GoingOn:
    confirm = GoingOn.doubled(confirm_pool(job.tasks.tasks, options))
    more = max(0, confirm - run.journal.paid["confirm"])
    caps = {"confirm_rollouts": str(confirm)}
    if options.max_rollouts is not None:
        caps["max_rollouts"] = str(options.max_rollouts + more)
    if options.max_cost is not None and plan.expected_cost:
        caps["max_cost"] = f"{options.max_cost + more * plan.expected_cost / plan.expected_rollouts + 0.005:.2f}"
    further = resume_command(job, options, run, **caps)
    return GoingOn(resume, further, more, plan, job.artifact.name if job.artifact.kind == "skill" else None)
