"""The methods paragraph as LaTeX, and the BibTeX entries that it cites."""

import re
from collections.abc import Sequence
from importlib.resources import files

from receval_nb.common.words import listing
from receval_nb.report.latex import escape_latex
from receval_nb.report.names import name_of, reconstructions
from receval_nb.results import Results

#: The citation that follows a phrase's first use.
_PHRASES = {
    "Metrics are sampled": "krichene2020",
    "NDCG": "jarvelin2002",
    "pooled AUC": "delong1988",
    "gAUC": "zhou2018",
    "Banerjee's rule": "banerjee1961",
    "each single test rejects": "berger1982",
    "Holm's correction": "holm1979",
    "two one-sided tests": "schuirmann1987",
    "Optuna": "akiba2019",
}
#: By the words of a dataset's credit.
_DATA = {
    "Tang, Gao": "tang2012",
    "Cantador": "cantador2011",
    "McAuley": "mcauley2015",
    "MM 2019": "li2019",
    "Harper": "harper2015",
}
#: By a pattern in a model's description.
_MODELS = {
    r"^EASE\(": "steck2019",
    r"^(SequentialRules|SessionKNN)\(": "ludewig2018",
    r"^HSTU\(": "zhai2024",
    r"^BPR\(": "rendle2009",
    r"^FPMC\(": "rendle2010",
    r"^GRU4Rec\(": "hidasi2016",
    r"^(Click|Cosine)?SASRec\(": "kang2018",
    r"^CosineSASRec\(": "chen2024",
    r"^BERT4Rec\(": "sun2019",
    r"^TiSASRec\(": "li2020",
    r"^DiffNet\(": "wu2019",
    r"^STENReconstruction\(": "li2021",
    r"^DIN\(": "zhou2018",
    r"^DIEN\(": "zhou2019",
    r"^BST\(": "chen2019",
    r"^DMIN\(": "xiao2020",
    "encoding='rope'": "su2021",
    "encoding='cope'": "golovneva2024",
    "encoding='cape'": "yuan2025",
}


def methods_files(results: Results, paragraphs: Sequence[str]) -> dict[str, str]:
    text = "\n\n".join(map(escape_latex, paragraphs))
    for phrase, key in _PHRASES.items():
        text = text.replace(phrase, phrase + _cite([key]), 1)
    data = escape_latex(results.study.title) + _cite(
        [key for words, key in _DATA.items() if words in results.study.origin.credit]
    )
    models = (
        escape_latex(name_of(results, model))
        + _cite([key for pattern, key in _MODELS.items() if re.search(pattern, results.of(model)[0].description)])
        for model in results.models
    )
    text = (
        f"We evaluate {listing(models)} on {data}.{escape_latex(reconstructions(results, results.models))}\n\n{text}\n"
    )
    cited = {key for keys in re.findall(r"~\\cite\{(.*?)\}", text) for key in keys.split(",")}
    entries = files("receval_nb.report").joinpath("templates/references.bib").read_text("utf-8").strip().split("\n\n")
    used = [entry for entry in entries if re.split("[{,]", entry)[1] in cited]
    return {"methods/methods.tex": text, "methods/references.bib": "\n\n".join(used) + "\n"}


def _cite(keys: Sequence[str]) -> str:
    return rf"~\cite{{{','.join(keys)}}}" if keys else ""
