"""Records models of words that later releases read differently. It was run on 0.1.0:

python tests/snapshots/record_words.py tests/snapshots/words-0.1.0.zip
"""

import json
import random
import sys
import tempfile
import zipfile
from pathlib import Path

from streamnb import Classifier

WORDS = {
    "billing": ["İptal", "iptal", "فَاتُورَة", "환불을", "환불이", "ﬁnance", "می\u200cخواهم", "环境"],
    "spam": ["𝐟𝐫𝐞𝐞", "free", "kırık", "שָׁלוֹם", "™", "비밀번호변경알림메시지를", "۱۲۳x", "น้ำ"],
}
FILLERS = ["please", "today", "our", "team", "café", "ـ", "account", "thanks", "again", "hello"]
TAGS = {"billing": ["İade", "결제를"], "spam": ["Big Win", "ﬂash"]}
TOPICS = {"billing": ["청구서를"], "spam": ["kazandı"]}
"""Unlike the tags, these could as well be the words of a text."""


def samples(count, seed, *, swapped=False):
    dice = random.Random(seed)
    made = []
    for number in range(count):
        kind, other = dice.sample(list(WORDS), 2)
        text = " ".join([dice.choice(WORDS[kind]), *dice.sample(FILLERS, 4)])
        lists = {"tags": [dice.choice(TAGS[kind])], "topics": TOPICS[kind]} if number % 4 == 0 else {}
        made.append({"_key": f"{seed}-{number}", "label": other if swapped else kind, "text": text} | lists)
    return made


def cases():
    """Each model's settings and samples."""
    declared = {"fields": {"text": "text"}}
    yield "undeclared", {}, samples(200, seed=1)
    yield "declared", declared, samples(200, seed=1)
    yield "multinomial", declared | {"scoring": "textbook", "text": "multinomial"}, samples(200, seed=1)
    yield "drifted", declared, samples(800, seed=1) + samples(400, seed=2, swapped=True)


def record(archive, folder):
    for name, settings, taught in cases():
        model = Classifier(**settings)
        for first in range(0, len(taught), 50):
            model.learn(taught[first : first + 50])
            model.predict({})
        model.save(folder / name, keep_samples=True)
        archive.write(folder / name, f"{name}.snb")
        archive.writestr(f"{name}.json", json.dumps({"settings": settings, "samples": taught}))


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_LZMA) as archive, tempfile.TemporaryDirectory() as scratch:
        record(archive, Path(scratch))
