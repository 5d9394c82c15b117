"""Whether the job's fields fit the user's own schema."""

from rowferry.core.route import Route
from rowferry.errors import PermanentError
from rowferry.sources.base import Survey


def review_schema(route: Route, survey: Survey) -> list[str]:
    """Gives advice. Only a new definition is refused: the rows of one that has run may well all fit."""
    if not route.index:
        return []
    is_plain = survey.schema == route.source.schema
    refusals, advice = route.index.review(
        (route.pipeline if is_plain else route.pipeline_for(survey.schema)).schema
    )
    if refusals:
        before = route.target.live() or route.index.last_published()
        if not (before and route.definition.fits(before.state.definition)):
            raise PermanentError("\n".join(refusals))
    return refusals + advice
