import numpy as np

from streamnb.transport import Messages, Records
from streamnb.worker.feedback.relabeling import Relabeler


def late_label(settings, value, label="a", ref="0:0", timestamp=1):
    """The value that a late label for this request would put on the labeled topic."""
    relabeler = Relabeler(settings)
    values, keys, headers = Messages.of([value]).parts()
    (request,) = relabeler.requests(Records(keys, values, headers, *np.zeros((3, 1), np.int64)))
    return relabeler.labeled(request, ref, {"label": label}, timestamp).value
