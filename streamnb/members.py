"""The names of a prediction's members, for all that write or read one."""

ID = "id"
LABEL = "label"
CONFIDENCE = "confidence"
FAMILIARITY = "familiarity"
PROBABILITIES = "probabilities"
LEARNED = "learned"
REF = "_ref"
REASON = "reason"
EXPLANATION = "explanation"
ERROR = "error"

ALL = (ID, LABEL, CONFIDENCE, FAMILIARITY, PROBABILITIES, LEARNED, REF, REASON, EXPLANATION, ERROR)
