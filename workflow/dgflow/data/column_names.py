"""Recognise what the name of a table's column says about it, as the `id` of `patient_id` does."""

import re

# These words say that a column identifies something, and the word before them says what.
ID_WORDS = {"id", "uid", "uuid", "guid"}
NUMBER_WORDS = {"no", "nr", "nbr", "num", "number", "#", "key"}
CODE_WORDS = {"code", "cd"}
# A column with such a word in its name counts or measures, as `time_in_hospital` does.
QUANTITY_WORDS = {"n", "count", "total", "in", "of", "per", "to", "from", "since"}
PERSON_WORDS = {"patient", "subject", "subj", "participant", "person", "respondent", "user"}


def name_words(name: str) -> list[str]:
    """Return the words of a column's name in lower case.

    Examples
    --------
    >>> name_words("PatientID"), name_words("subject#"), name_words("ward_code2")
    (['patient', 'id'], ['subject', '#'], ['ward', 'code', '2'])
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+|#", spaced.casefold())


def named_thing(name: str) -> str:
    """Return the word for what a column's values stand for, or "" if they are quantities.

    Examples
    --------
    >>> named_thing("admission_source_id"), named_thing("center_name"), named_thing("n_sites")
    ('source', 'center', '')
    """
    words = name_words(name)
    if not words or QUANTITY_WORDS.intersection(words) or words[0] in NUMBER_WORDS:
        return ""
    while len(words) > 1 and words[-1] in {*ID_WORDS, *NUMBER_WORDS, *CODE_WORDS, "name"}:
        words.pop()
    return words[-1]
