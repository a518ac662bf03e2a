"""Sends or receives messages with python3-stomp.

    peer.py HOST:PORT VERSION LOGIN PASSCODE send DESTINATION < messages.json
    peer.py HOST:PORT VERSION LOGIN PASSCODE receive DESTINATION COUNT > messages.json

Messages are a JSON list of {"body": base64, "headers": {name: value}}.
"""

import base64
import json
import queue
import sys

import stomp
from stomp.utils import Frame

PATIENCE_SECONDS = 60


class Inbox(stomp.ConnectionListener):
    def __init__(self) -> None:
        self.frames: queue.Queue[Frame] = queue.Queue()

    def on_message(self, frame: Frame) -> None:
        self.frames.put(frame)

    on_receipt = on_error = on_message

    def expect(self, command: str) -> Frame:
        frame = self.frames.get(timeout=PATIENCE_SECONDS)
        if frame.cmd != command:
            sys.exit(f"wanted {command}, got {frame.cmd} {frame.headers}")
        return frame


def send(connection: stomp.Connection11, inbox: Inbox, destination: str) -> None:
    for number, message in enumerate(json.load(sys.stdin)):
        connection.send(destination, base64.b64decode(message["body"]), headers=message["headers"], receipt=str(number))
        inbox.expect("RECEIPT")


def receive(connection: stomp.Connection11, inbox: Inbox, destination: str, count: int) -> None:
    connection.subscribe(destination, "python", ack="client-individual")
    frames = [inbox.expect("MESSAGE") for _ in range(count)]
    for number, frame in enumerate(frames):
        if isinstance(connection, stomp.Connection12):
            connection.ack(frame.headers["ack"], receipt=str(number))
        else:
            connection.ack(frame.headers["message-id"], "python", receipt=str(number))
        inbox.expect("RECEIPT")
    json.dump([{"body": base64.b64encode(f.body).decode(), "headers": f.headers} for f in frames], sys.stdout)


def main(address: str, version: str, login: str, passcode: str, action: str, destination: str, count: str = "0") -> None:
    host, port = address.rsplit(":", 1)
    kind = {"1.1": stomp.Connection11, "1.2": stomp.Connection12}[version]
    connection, inbox = kind([(host, int(port))], vhost="/", auto_decode=False), Inbox()
    connection.set_listener("inbox", inbox)
    connection.connect(login, passcode, wait=True)
    if action == "send":
        send(connection, inbox, destination)
    else:
        receive(connection, inbox, destination, int(count))
    connection.disconnect()


if __name__ == "__main__":
    main(*sys.argv[1:])
