"""Topic ids, which brokers before Kafka 2.8 and some of its imitators do not have."""


def may_be_same_topic(one_id: str, other_id: str) -> bool:
    """Says whether two ids could belong to one topic.

    An empty id is unknown and matches any, so a model outlives the upgrade that gives its topic an id.
    """
    return not one_id or not other_id or one_id == other_id
