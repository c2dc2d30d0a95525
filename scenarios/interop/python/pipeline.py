"""A consume-transform-produce worker on confluent-kafka.

It copies "in" to "out" in upper case, aborts every fourth transaction on
purpose, and writes its part of a history (docs/history.md). Arguments are
KEY=VALUE: bootstrap.servers, transactional.id, name and history. It stops
when stdin closes.
"""

import itertools
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from typing import TextIO

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

GROUP = "pipeline"
ABORT_EVERY = 4
BATCH_RECORDS = 500
STALL_SECONDS = 15


class History:
    """The library hides its retries, so an error leaves an outcome unknown: it has no return."""

    def __init__(self, client: str, file: TextIO) -> None:
        self.client = client
        self._file = file
        self._ids = itertools.count(1)

    def call(self, op: str, **arguments: object) -> int:
        op_id = next(self._ids)
        self._write({"op": op, "id": op_id, "call": time.monotonic_ns(), **arguments})
        return op_id

    def succeeded(self, op_id: int, **results: object) -> None:
        self._write({"op": "return", "id": op_id, **self._success(), **results})

    def done(self, op: str, call: int, **fields: object) -> None:
        """Record an operation that changes nothing, once it has succeeded."""
        self._write({"op": op, "id": next(self._ids), "call": call, **self._success(), **fields})

    @contextmanager
    def around(self, op: str, **arguments: object) -> Iterator[None]:
        op_id = self.call(op, **arguments)
        yield
        self.succeeded(op_id)

    @staticmethod
    def _success() -> dict[str, object]:
        return {"return": time.monotonic_ns(), "outcome": "ok"}

    def _write(self, line: dict[str, object]) -> None:
        self._file.write(json.dumps({"client": self.client, **line}) + "\n")
        self._file.flush()


@dataclass(frozen=True)
class Input:
    offset: int
    key: str
    value: str


def positions(offsets: list[TopicPartition]) -> list[dict[str, object]]:
    return [
        {"topic": at.topic, "partition": at.partition, "offset": max(at.offset, -1)}
        for at in offsets
    ]


@contextmanager
def restart_on_stall(history: History) -> Iterator[None]:
    """Start the program again if librdkafka never returns (docs/interop.md)."""

    def restart() -> None:
        print("note restarting after a stall inside the library", flush=True)
        os.execv(sys.executable, [sys.executable, *sys.argv, f"name={history.client}"])

    watchdog = threading.Timer(STALL_SECONDS, restart)
    watchdog.start()
    try:
        yield
    finally:
        watchdog.cancel()


class Worker:
    """One life of the worker. After any error the next life starts afresh, and fences it."""

    def __init__(self, settings: dict[str, str], history: History) -> None:
        servers, transactional_id = settings["bootstrap.servers"], settings["transactional.id"]
        protocol = settings["group.protocol"]
        timeouts = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 1000}
        self._transactional_id = transactional_id
        self._history = history
        self._txn = 0
        self._batch: dict[int, list[Input]] = {}
        self._membership: object = None
        self._producer = Producer(
            {"bootstrap.servers": servers, "transactional.id": transactional_id}
        )
        self._consumer = Consumer(
            {
                "bootstrap.servers": servers,
                "group.id": GROUP,
                "isolation.level": "read_committed",
                "enable.auto.commit": False,
                "auto.offset.reset": "earliest",
                "group.protocol": protocol,
                **(timeouts if protocol == "classic" else {}),
                # A rewind waits for the fetch in flight.
                "fetch.wait.max.ms": 100,
            }
        )

    def start(self) -> None:
        with self._history.around("init", transactional_id=self._transactional_id):
            self._producer.init_transactions()
        self._consumer.subscribe(["in"], on_assign=self._assigned, on_revoke=self._revoked)

    def close(self) -> None:
        with restart_on_stall(self._history):
            self._consumer.close()

    def _assigned(self, consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        # Taken now, because the library forgets the membership as soon as its session ends,
        # and no broker can fence a commit that names no member.
        self._membership = consumer.consumer_group_metadata()

    def _revoked(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for revoked in partitions:
            self._batch.pop(revoked.partition, None)

    def transact(self) -> None:
        self._poll()
        if not self._batch:
            return
        self._txn += 1
        self._producer.begin_transaction()
        for partition, inputs in self._batch.items():
            for record in inputs:
                self._send(partition, record)
        self._producer.flush()
        offsets = [TopicPartition("in", p, read[-1].offset + 1) for p, read in self._batch.items()]
        recorded = self._history.around(
            "commit-offsets", txn=self._txn, group=GROUP, offsets=positions(offsets)
        )
        with recorded, restart_on_stall(self._history):
            self._producer.send_offsets_to_transaction(offsets, self._membership)
        if self._txn % ABORT_EVERY != 0:
            with self._history.around("commit", txn=self._txn):
                self._producer.commit_transaction()
            print("committed", flush=True)
            return
        with self._history.around("abort", txn=self._txn):
            self._producer.abort_transaction()
        print("aborted", flush=True)
        self._rewind()

    def _poll(self) -> None:
        """Fill the batch one record at a time, since any poll may revoke what came before it."""
        self._batch.clear()
        call = time.monotonic_ns()
        for _ in range(BATCH_RECORDS):
            message = self._consumer.poll(0 if self._batch else 0.1)
            if message is None:
                break
            if message.error():
                raise KafkaException(message.error())
            partition, offset = message.partition(), message.offset()
            key, value = message.key(), message.value()
            if partition is None or offset is None or key is None or value is None:
                raise ValueError(f"the record at {partition}@{offset} is incomplete")
            self._batch.setdefault(partition, []).append(
                Input(offset, key.decode(), value.decode())
            )
        for partition, inputs in self._batch.items():
            read = {"from": inputs[0].offset, "records": [asdict(record) for record in inputs]}
            self._history.done("read", call, topic="in", partition=partition, **read)

    def _send(self, partition: int, record: Input) -> None:
        value = record.value.upper()
        tag = f"{self._history.client}/{self._txn}/{partition}/{record.offset}"
        op_id = self._history.call(
            "send",
            txn=self._txn,
            topic="out",
            partition=partition,
            records=[{"key": record.key, "value": value, "tag": tag}],
        )

        def delivered(error: KafkaError | None, message: Message) -> None:
            if error is None:
                offset = message.offset()
                self._history.succeeded(op_id, offset=-1 if offset is None else offset)

        self._producer.produce(
            "out",
            key=record.key,
            value=value,
            partition=partition,
            headers={"oncesim-tag": tag},
            on_delivery=delivered,
        )

    def _rewind(self) -> None:
        """Go back to the group's offsets, so the broker decides what the abort undid."""
        call = time.monotonic_ns()
        committed = self._consumer.committed([TopicPartition("in", p) for p in self._batch])
        for at in committed:
            if at.error:
                raise KafkaException(at.error)
            self._consumer.seek(TopicPartition("in", at.partition, max(at.offset, 0)))
        self._history.done("fetch-offsets", call, group=GROUP, offsets=positions(committed))


def main() -> None:
    settings = dict(argument.split("=", 1) for argument in sys.argv[1:])
    stdin = threading.Thread(target=sys.stdin.read, daemon=True)
    stdin.start()
    lives = itertools.count(1)
    with open(settings["history"], "a", encoding="utf-8") as file:
        while stdin.is_alive():
            history = History(f"{settings['name']}.{next(lives)}", file)
            worker = Worker(settings, history)
            with closing(worker):
                try:
                    worker.start()
                    while stdin.is_alive():
                        worker.transact()
                except KafkaException as error:
                    print(f"note starting afresh after {error}", flush=True)


if __name__ == "__main__":
    main()
