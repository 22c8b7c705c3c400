"""The official Python SDK: `sdk.py VERB URL`. `consume` prints what it parsed, and `validate` the ids."""

import json
import sys
from datetime import datetime, timezone

import requests
from cloudevents.core.bindings.http import (
    HTTPMessage,
    from_http_event,
    to_binary_event,
    to_structured_event,
)
from cloudevents.core.v1.event import CloudEvent

PAYLOADS = {
    "application/json": {"name": "é€😀", "lines": "a\nb"},
    "text/plain": "two\nlines",
    "application/octet-stream": b"\xff\x00\n\xfe",
}


def publish(url):
    for mode, encode in (
        ("binary", to_binary_event),
        ("structured", to_structured_event),
    ):
        for content_type, data in PAYLOADS.items():
            attributes = {
                "id": f"{mode}:{content_type}",
                "source": "https://example.com/a%20shop",
                "type": "com.example.order.placed",
                "subject": "order 42",
                "time": datetime(2024, 5, 6, 7, 8, 9, tzinfo=timezone.utc),
                "datacontenttype": content_type,
                "tenant": "acme",
            }
            message = encode(CloudEvent(attributes, data))
            response = requests.post(url, data=message.body, headers=message.headers)
            response.raise_for_status()
            print(response.text, end="")


def read(url):
    for line in requests.get(url, stream=True).iter_lines():
        headers = {"content-type": "application/cloudevents+json"}
        yield from_http_event(HTTPMessage(headers, line))


def validate(url):
    for event in read(url):
        print(json.dumps(event.get_id()))


def consume(url):
    for event in read(url):
        data = event.get_data()
        parsed = {
            "id": event.get_id(),
            "source": event.get_source(),
            "type": event.get_type(),
            "subject": event.get_subject(),
            "seconds": int(event.get_time().timestamp()),
            "tenant": event.get_extension("tenant"),
            "data": list(data) if isinstance(data, bytes) else data,
        }
        print(json.dumps(parsed))


{"publish": publish, "consume": consume, "validate": validate}[sys.argv[1]](sys.argv[2])
