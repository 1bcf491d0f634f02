"""The kinds of evidence. A *view* scores every class from one kind, and the blend weighs the views."""

from streamnb.model.views.categories import CoarseBins, FineBins, Values
from streamnb.model.views.linear import LinearWords
from streamnb.model.views.numbers import NumberAlone, NumbersTogether
from streamnb.model.views.textbook import textbook_views
from streamnb.model.views.trees import Trees
from streamnb.model.views.vectors import NearestMean, VectorMeans, VectorRegression
from streamnb.model.views.view import View
from streamnb.model.views.words import OtherClassesWords, SharpWords, SoftWords, WordVotes
from streamnb.settings import ModelSettings

AUTO_VIEWS: tuple[View, ...] = (
    SharpWords(),
    SoftWords(),
    OtherClassesWords(),
    WordVotes(),
    LinearWords(),
    Values(),
    CoarseBins(),
    FineBins(),
    NumberAlone(),
    NumbersTogether(),
    NearestMean(),
    VectorMeans(),
    VectorRegression(),
    Trees(),
)


def views_for(settings: ModelSettings) -> tuple[View, ...]:
    return AUTO_VIEWS if settings.scoring == "auto" else textbook_views(settings)
