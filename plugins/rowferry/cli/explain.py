"""`rowferry explain`: why one document is wrong, or missing."""

from rowferry.cli import output
from rowferry.core.context import JobContext
from rowferry.inspect.explain import WITHOUT_A_DOCUMENT, Explanation, Finding, explain

MAX_VALUE_LENGTH = 200


def show_explanation(ctx: JobContext, key: str, as_json: bool) -> bool:
    """Print the explanation, and return whether the document is right."""
    explanation = explain(ctx, key)
    if as_json:
        output.say_json(explanation)
    else:
        _show(explanation, "index" if ctx.index else "target")
        _show_copies(explanation)
    return explanation.is_right


def _show(explanation: Explanation, place: str) -> None:
    output.say(
        f"{explanation.id}: {explanation.finding.replace('_', ' ')}",
        "bold green" if explanation.is_right else "bold yellow",
    )
    output.say(explanation.reason)
    if explanation.finding in WITHOUT_A_DOCUMENT and explanation.in_index is not None:
        output.say(f"The {place} {'still holds a' if explanation.in_index else 'holds no'} document.")
    elif explanation.finding is Finding.REJECTED and explanation.in_index:
        output.say(f"The {place} holds an earlier document.")
    if explanation.outlook:
        output.say(output.explained(explanation.outlook))
    for each in explanation.differences:
        output.say(f"  {each['field']}", "bold")
        if each["index"] is each["source"] is None:
            output.say("    The index's vector is of another text or model.")
        else:
            held, wanted = output.excerpts(each["index"], each["source"], MAX_VALUE_LENGTH)
            output.say(f"    index:  {held}\n    source: {wanted}")
    has_both = explanation.in_index and explanation.finding not in WITHOUT_A_DOCUMENT
    if has_both and explanation.mended_by and not explanation.differences:
        output.say(f"No field that the {place} gives back differs, but the document's fingerprint does.")
    if explanation.not_compared:
        output.say(f"The index does not give back {', '.join(explanation.not_compared)} as sent.")


def _show_copies(explanation: Explanation) -> None:
    if explanation.copies:
        output.say("Copies:")
    for copy in explanation.copies:
        parts = {"a document": copy.document, "a reject": copy.reject}
        held = " and ".join(name for name in parts if parts[name])
        found = f"not known, since {copy.unknown}" if copy.unknown else f"{held} with the id {copy.id!r}"
        output.say(f"  {copy.generation} ({copy.role.replace('_', ' ')}): {found}")
    if explanation.erased_by:
        output.say(f"To erase them: {explanation.erased_by}")
