"""Recognise what the name of a table's column says about it, as the `id` of `patient_id` does."""

import re
from typing import Literal

NameKind = Literal["person", "record", "id", "code"]

# These words say that a column identifies something, and the word before them says what.
ID_WORDS = {"id", "uid", "uuid", "guid"}
NUMBER_WORDS = {"no", "nr", "nbr", "num", "number", "#", "key"}
CODE_WORDS = {"code", "cd"}
# A column with such a word in its name counts or measures, as `time_in_hospital` does.
QUANTITY_WORDS = {"n", "count", "total", "in", "of", "per", "to", "from", "since"}

PERSON_WORDS = {"patient", "subject", "subj", "participant", "person", "respondent", "user"}
PERSON_WORDS |= {"customer", "client", "student", "employee", "mrn", "ssn", "usubjid", "ptid"}
# Alone, one of these may be a size. Before "id" or "number", it stands for people too.
COLLECTIVE_WORDS = {"family", "household", "member", "account"}
RECORD_WORDS = {"encounter", "visit", "admission", "record", "case", "sample", "specimen"}
RECORD_WORDS |= {"order", "invoice", "transaction", "serial", "accession", "phone", "ticket"}
CODE_SYSTEMS = {"zip", "zipcode", "postcode", "fips", "icd", "drg", "naics"}
DATE_WORDS = {"date", "datetime", "timestamp", "dob", "birthdate"}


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


def name_kind(name: str) -> NameKind | None:
    """Return what a column's name says that it identifies, or None for an ordinary name.

    Returns
    -------
    {"person", "record", "id", "code"} or None
        A "person" may have many rows, as with `patient_nbr`. A "record" is a name such as
        `visit_number`, which may just as well count a person's visits. An "id" is any other name
        with that word, and a "code" is one like `ward_code` or `zip`.
    """
    words = _split_id_ending(name_words(name))
    words = [word for word in words if not word.isdigit()]
    if not words or QUANTITY_WORDS.intersection(words):
        return None
    has_id = words[0] in ID_WORDS or words[-1] in ID_WORDS
    has_number = words[-1] in NUMBER_WORDS
    things = [word for word in words if word not in ID_WORDS]
    thing = named_thing(" ".join(things))

    if thing in PERSON_WORDS or (thing in COLLECTIVE_WORDS and (has_id or has_number)):
        return "person"
    if has_id:
        return "id"
    if words[-1] in CODE_WORDS or thing in CODE_SYSTEMS:
        return "code"
    return "record" if thing in RECORD_WORDS else None


def is_named_like_date(name: str) -> bool:
    """Return whether a name is like `visit_date`, and not like `sales_to_date`."""
    words = set(name_words(name))
    return bool(words & DATE_WORDS) and not words & QUANTITY_WORDS


def _split_id_ending(words: list[str]) -> list[str]:
    """Split a last word such as "patientid" in two, but leave "lipid" as it is."""
    stem = words[-1].removesuffix("id") if words else ""
    if stem in PERSON_WORDS | COLLECTIVE_WORDS | RECORD_WORDS and stem != words[-1]:
        return [*words[:-1], stem, "id"]
    return words
