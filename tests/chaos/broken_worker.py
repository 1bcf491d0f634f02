"""The streamnb command with a flaw put in on purpose: broken_worker.py loses|repeats run ..."""

import itertools
import sys

from streamnb.cli import main
from streamnb.transport import Writer
from streamnb.worker.checkpoints.checkpoints import Checkpoints

loses = sys.argv.pop(1) == "loses"
restore = Checkpoints.restore
send_all = Writer.send_all
deliveries = itertools.count()


def restore_off_by_one(self):
    model, offsets = restore(self)
    if model.learned:
        offsets[0] += 1 if loses else -1
    return model, offsets


def botch_the_first_answers(self, sends):
    if any(send.topic.endswith("predictions") for send in sends) and next(deliveries) == 0:
        sends = [] if loses else [*sends, *sends]
    return send_all(self, sends)


Checkpoints.restore = restore_off_by_one
Writer.send_all = botch_the_first_answers
main()
