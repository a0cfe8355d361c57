"""What was studied, in a few lines for the first screen."""

from receval_nb.common.words import count, listing
from receval_nb.protocols.account import events_to_predict
from receval_nb.protocols.split_info import SplitInfo
from receval_nb.report.request import Request
from receval_nb.report.section import Facts
from receval_nb.results import Results
from receval_nb.results.labels import name_of

_HELD_OUT = {
    "time": "The latest period is held out",
    "last": "Each user's last event is held out",
    "share": "The end of each user's history is held out",
    "given": "The split came with the data",
}


def what_was_studied(request: Request) -> Facts:
    results = request.results
    facts = {"Task": _task(results.study), "Scored": _scored(results), "Models": _models(results)}
    if request.focus and (summary := results.of(request.focus)[0].info.summary):
        facts = {name_of(results, request.focus): summary} | facts
    return Facts(facts | ({"About": request.about} if request.about else {}))


def _task(study: SplitInfo) -> str:
    if study.measures.task == "click":
        task = "Tell clicks from " + ("sampled items" if study.protocol.get("negatives") else "non-clicks")
    elif study.protocol.get("rerank"):
        task = "Find a user's next item in a retriever's list"
    elif study.sampled:
        task = "Find a user's next item among sampled ones"
    else:
        task = f"Find a user's next item among {count(study.origin.steps[-1].items, 'item')}"
    return f"{task}. {_HELD_OUT.get(study.protocol.get('holdout', ''), 'The split was made outside the kit')}."


def _scored(results: Results) -> str:
    study, users = results.study, count(len(results.user_ids), "user")
    if not study.funnel or "selected_from" in study.facts:
        unit = "row" if study.measures.task == "click" else "query"
        text = f"{count(len(results.users), f'{study.stage} {unit}')} from {users}."
        if study.protocol.get("holdout") == "time" and not study.funnel:
            text += " Their share of all test events was not recorded."
        return text
    scored, held_out = study.funnel[-1]["events"], events_to_predict(study.funnel)
    return f"{scored / held_out:.1%} of the {count(held_out, f'{study.stage} event')}, from {users}."


def _models(results: Results) -> str:
    text = count(len(results.models), "model")
    if seeds := sorted({len(results.of(run.model)) for run in results.runs if not run.deterministic}):
        fewest = f"{seeds[0]} to " if len(seeds) > 1 else ""
        text += f". Those with random training ran with {fewest}{count(seeds[-1], 'seed')}"
    sizes = {
        setting: sorted({int(run.settings[setting]) for run in results.runs if run.preset and setting in run.settings})
        for setting in ("width", "epochs")
    }
    if all(sizes.values()):
        text += f". Networks have width {listing(sizes['width'])}, and at most {count(sizes['epochs'][-1], 'epoch')}"
    return f"{text}."
