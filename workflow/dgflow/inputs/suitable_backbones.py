"""Says whether a backbone can read a dataset's kind of example: an image, a text or a row."""

from collections.abc import Mapping

from dgflow.backbones.description import TEXT_LIBRARIES
from dgflow.data.survey import Survey


def describe_mismatch(dataset: str, survey: Survey, libraries: Mapping[str, str]) -> str | None:
    """Return why a backbone does not suit a dataset, or None if it does.

    Parameters
    ----------
    dataset : str
        The dataset's name.
    survey : Survey
    libraries : mapping
        The library of the backbone, or of each of a joined backbone's parts, by its name.
    """
    if survey.has_text:
        return _mismatch_with_text(dataset, survey, libraries)

    for name, library in libraries.items():
        if library not in TEXT_LIBRARIES:
            continue
        if survey.width:
            return (
                f"'{name}' reads text, but no text column was found in '{dataset}'. Name one with "
                "`columns: {text: NAME}`, or use the backbone 'raw'."
            )
        return (
            f"'{name}' reads text, but '{dataset}' holds images. Use an image backbone such as "
            "'dinov2_small'."
        )

    is_joined = len(libraries) > 1
    if survey.width and (is_joined or "raw" not in libraries.values()):
        advice = "Use the backbone 'raw' alone." if is_joined else "Use the backbone 'raw'."
        return f"'{dataset}' holds tabular features, not images. {advice}"
    return None


def _mismatch_with_text(dataset: str, survey: Survey, libraries: Mapping[str, str]) -> str | None:
    advice = "Use 'tfidf', or a sentence encoder such as 'e5_small'."
    for name, library in libraries.items():
        if library == "raw" and not survey.width:
            return f"'{dataset}' holds only text, which '{name}' does not read. {advice}"
        if library not in ("raw", *TEXT_LIBRARIES):
            return (
                f"'{name}' reads images, but '{dataset}' holds text. {advice} If it is a text "
                "encoder of your own, give it `library: sentence_transformers`."
            )
        if library != "sentence_transformers" and len(libraries) > 1:
            return (
                f"'{name}' is not a sentence encoder, and only sentence encoders can be joined on "
                "text. List it as a separate backbone, and combine the backbones with the method "
                "`ensemble`."
            )
    return None
