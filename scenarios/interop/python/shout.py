"""Copies "in" to "out" in capitals, exactly once, for oncesim app.

With --offsets-apart it makes a mistake: it commits its offsets after the transaction.
"""

import faulthandler
import os
import sys

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition


def main() -> None:
    brokers = os.environ["ONCESIM_BOOTSTRAP"]
    offsets_apart = "--offsets-apart" in sys.argv
    producer = Producer(
        {"bootstrap.servers": brokers, "transactional.id": os.environ["ONCESIM_INSTANCE"]}
    )
    producer.init_transactions()
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": "shout",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
        }
    )
    consumer.subscribe(["in"])
    # Any error ends the process. Its successor aborts the transaction, and reads the input again.
    while True:
        message = consumer.poll(1)
        if message is None:
            continue
        error = message.error()
        if error is not None:
            if error.fatal():
                raise KafkaException(error)
            continue
        # Taken now, so that the commit fails if the partition changes hands meanwhile.
        membership = consumer.consumer_group_metadata()
        # librdkafka can hang for good in a transaction whose group coordinator dies.
        faulthandler.dump_traceback_later(15, exit=True)
        producer.begin_transaction()
        producer.produce("out", key=message.key(), value=(message.value() or b"").upper())
        if offsets_apart:
            producer.commit_transaction()
            consumer.commit(message=message, asynchronous=False)
        else:
            done = TopicPartition("in", message.partition() or 0, (message.offset() or 0) + 1)
            producer.send_offsets_to_transaction([done], membership)
            producer.commit_transaction()
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
