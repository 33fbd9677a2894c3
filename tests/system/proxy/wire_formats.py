"""Converts between each API's JSON and a reply, which is the same for every API.

A reply is `{"text": str, "calls": [{"id", "name", "arguments"}]}`. Gemini's `id` is the thought
signature, Ollama's is None, and a Responses `computer_call` has that `name`.
"""

import itertools
import json
import random
from collections.abc import Iterator
from typing import Any, Protocol

Json = dict[str, Any]

MODEL = "mock-model"
MAX_DELTA_LENGTH = 7


def serialize(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def split_text(text: str, rng: random.Random) -> Iterator[str]:
    while text:
        length = rng.randint(1, MAX_DELTA_LENGTH)
        yield text[:length]
        text = text[length:]


def create_call(call_id: str | None, name: str, arguments: Json) -> Json:
    return {"id": call_id, "name": name, "arguments": arguments}


class WireFormat(Protocol):
    history_key: str

    def create_body(self, response_id: str, reply: Json) -> Json: ...

    def create_events(
        self, response_id: str, reply: Json, rng: random.Random
    ) -> Iterator[Json]: ...

    def frame_events(self, events: list[Json]) -> str: ...

    def parse_reply(self, messages: list[Json]) -> Json:
        """Joins consecutive `messages` of the model."""


def frame_named_events(events: list[Json]) -> str:
    return "".join(f"event: {event['type']}\ndata: {serialize(event)}\n\n" for event in events)


class AnthropicFormat:
    history_key = "messages"

    def create_body(self, response_id: str, reply: Json) -> Json:
        blocks = [{"type": "text", "text": reply["text"]}] + [
            {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["arguments"]}
            for call in reply["calls"]
        ]
        return {
            "id": response_id,
            "type": "message",
            "role": "assistant",
            "model": MODEL,
            "content": blocks,
            "stop_reason": "tool_use" if reply["calls"] else "end_turn",
            "usage": {"input_tokens": 9, "output_tokens": 20},
        }

    def create_events(self, response_id: str, reply: Json, rng: random.Random) -> Iterator[Json]:
        body = self.create_body(response_id, reply)
        yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
        for index, block in enumerate(body["content"]):
            if block["type"] == "text":
                empty_block = block | {"text": ""}
                parts = split_text(block["text"], rng)
                deltas = [{"type": "text_delta", "text": part} for part in parts]
            else:
                empty_block = block | {"input": {}}
                parts = split_text(serialize(block["input"]), rng)
                deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
            yield {"type": "content_block_start", "index": index, "content_block": empty_block}
            yield {"type": "ping"}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": body["stop_reason"]},
            "usage": {"output_tokens": 20},
        }
        yield {"type": "message_stop"}

    def frame_events(self, events: list[Json]) -> str:
        return frame_named_events(events)

    def parse_reply(self, messages: list[Json]) -> Json:
        blocks = [block for message in messages for block in message["content"]]
        return {
            "text": "".join(block.get("text", "") for block in blocks),
            "calls": [
                create_call(block["id"], block["name"], block["input"])
                for block in blocks
                if block["type"] == "tool_use"
            ],
        }


class ChatFormat:
    history_key = "messages"

    def create_body(self, response_id: str, reply: Json) -> Json:
        message = {"role": "assistant", "content": reply["text"]}
        for call in reply["calls"]:
            function = {"name": call["name"], "arguments": serialize(call["arguments"])}
            tool_call = {"id": call["id"], "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(tool_call)
        finish_reason = "tool_calls" if reply["calls"] else "stop"
        return {
            "id": response_id,
            "object": "chat.completion",
            "created": 0,
            "model": MODEL,
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 9, "completion_tokens": 20, "total_tokens": 29},
        }

    def create_events(self, response_id: str, reply: Json, rng: random.Random) -> Iterator[Json]:
        body = self.create_body(response_id, reply)
        body["object"] = "chat.completion.chunk"
        choice = body["choices"][0]

        def create_chunk(delta: Json, finish_reason: str | None = None) -> Json:
            choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
            return body | {"choices": choices, "usage": None}

        yield create_chunk({"role": "assistant", "content": ""})
        for part in split_text(reply["text"], rng):
            yield create_chunk({"content": part})
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            function = call["function"] | {"arguments": ""}
            yield create_chunk({"tool_calls": [call | {"index": index, "function": function}]})
            for part in split_text(call["function"]["arguments"], rng):
                delta = {"index": index, "function": {"arguments": part}}
                yield create_chunk({"tool_calls": [delta]})
        yield create_chunk({}, choice["finish_reason"])
        yield body | {"choices": []}

    def frame_events(self, events: list[Json]) -> str:
        payloads = [*map(serialize, events), "[DONE]"]
        return ": keep-alive\n\n" + "".join(f"data: {payload}\n\n" for payload in payloads)

    def parse_reply(self, messages: list[Json]) -> Json:
        (message,) = messages
        return {
            "text": message["content"],
            "calls": [
                create_call(
                    call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])
                )
                for call in message.get("tool_calls") or []
            ],
        }


class ResponsesFormat:
    history_key = "input"

    def create_body(self, response_id: str, reply: Json) -> Json:
        part = {"type": "output_text", "text": reply["text"], "annotations": []}
        items: list[Json] = [{"type": "message", "role": "assistant", "content": [part]}]
        for call in reply["calls"]:
            if call["name"] == "computer_call":
                item = {"type": "computer_call", "pending_safety_checks": [], **call["arguments"]}
            else:
                arguments = serialize(call["arguments"])
                item = {"type": "function_call", "name": call["name"], "arguments": arguments}
            items.append(item | {"call_id": call["id"]})
        return {
            "id": response_id,
            "object": "response",
            "created_at": 0,
            "status": "completed",
            "model": MODEL,
            "output": [
                item | {"id": f"item_{index}_{response_id}", "status": "completed"}
                for index, item in enumerate(items)
            ],
            "usage": {"input_tokens": 9, "output_tokens": 20, "total_tokens": 29},
        }

    def create_events(self, response_id: str, reply: Json, rng: random.Random) -> Iterator[Json]:
        body = self.create_body(response_id, reply)
        sequence_numbers = itertools.count()

        def create_event(name: str, /, **fields: object) -> Json:
            return {"type": f"response.{name}", "sequence_number": next(sequence_numbers), **fields}

        yield create_event("created", response=body | {"status": "in_progress", "output": []})
        for index, item in enumerate(body["output"]):
            position = {"output_index": index, "item_id": item["id"]}
            empty_fields = {"content": [], "arguments": "", "status": "in_progress"}
            added = {key: empty_fields.get(key, value) for key, value in item.items()}
            yield create_event("output_item.added", output_index=index, item=added)
            if item["type"] == "message":
                (part,) = item["content"]
                position["content_index"] = 0
                yield create_event("content_part.added", **position, part=part | {"text": ""})
                for delta in split_text(part["text"], rng):
                    yield create_event("output_text.delta", **position, delta=delta, logprobs=[])
                yield create_event("output_text.done", **position, text=part["text"], logprobs=[])
                yield create_event("content_part.done", **position, part=part)
            elif item["type"] == "function_call":
                for delta in split_text(item["arguments"], rng):
                    yield create_event("function_call_arguments.delta", **position, delta=delta)
                fields = {"name": item["name"], "arguments": item["arguments"]}
                yield create_event("function_call_arguments.done", **position, **fields)
            yield create_event("output_item.done", output_index=index, item=item)
        yield create_event("completed", response=body)

    def frame_events(self, events: list[Json]) -> str:
        return frame_named_events(events)

    def parse_reply(self, messages: list[Json]) -> Json:
        text = ""
        calls = []
        for item in messages:
            if item["type"] == "message":
                text += "".join(part["text"] for part in item["content"])
            elif item["type"] == "computer_call":
                arguments = {"actions": item["actions"]}
                calls.append(create_call(item["call_id"], "computer_call", arguments))
            else:
                arguments = json.loads(item["arguments"])
                calls.append(create_call(item["call_id"], item["name"], arguments))
        return {"text": text, "calls": calls}


class GeminiFormat:
    history_key = "contents"

    def create_call_parts(self, reply: Json) -> list[Json]:
        return [
            {
                "functionCall": {"name": call["name"], "args": call["arguments"]},
                "thoughtSignature": call["id"],
            }
            for call in reply["calls"]
        ]

    def create_chunk(self, response_id: str, parts: list[Json], **fields: str) -> Json:
        candidate = {"content": {"role": "model", "parts": parts}, **fields}
        return {"candidates": [candidate], "modelVersion": MODEL, "responseId": response_id}

    def create_body(self, response_id: str, reply: Json) -> Json:
        parts = [{"text": reply["text"]}, *self.create_call_parts(reply)]
        return self.create_chunk(response_id, parts, finishReason="STOP")

    def create_events(self, response_id: str, reply: Json, rng: random.Random) -> Iterator[Json]:
        text_parts = [{"text": text} for text in split_text(reply["text"], rng)]
        *parts, last_part = text_parts + self.create_call_parts(reply)
        for part in parts:
            yield self.create_chunk(response_id, [part])
        yield self.create_chunk(response_id, [last_part], finishReason="STOP")

    def frame_events(self, events: list[Json]) -> str:
        return "".join(f"data: {serialize(event)}\r\n\r\n" for event in events)

    def parse_reply(self, messages: list[Json]) -> Json:
        parts = [part for message in messages for part in message["parts"]]
        return {
            "text": "".join(part.get("text", "") for part in parts),
            "calls": [
                create_call(part["thoughtSignature"], call["name"], call["args"])
                for part in parts
                if (call := part.get("functionCall"))
            ],
        }


class OllamaFormat:
    history_key = "messages"

    def create_tool_calls(self, reply: Json) -> list[Json]:
        return [
            {"function": {"index": index, "name": call["name"], "arguments": call["arguments"]}}
            for index, call in enumerate(reply["calls"])
        ]

    def create_chunk(self, text: str, tool_calls: list[Json]) -> Json:
        message: Json = {"role": "assistant", "content": text}
        if tool_calls:
            message["tool_calls"] = tool_calls
        return {"model": MODEL, "message": message, "done": False}

    def create_body(self, response_id: str, reply: Json) -> Json:
        chunk = self.create_chunk(reply["text"], self.create_tool_calls(reply))
        return chunk | {"done": True, "done_reason": "stop", "eval_count": 20}

    def create_events(self, response_id: str, reply: Json, rng: random.Random) -> Iterator[Json]:
        for text in split_text(reply["text"], rng):
            yield self.create_chunk(text, [])
        for tool_call in self.create_tool_calls(reply):
            yield self.create_chunk("", [tool_call])
        yield self.create_body(response_id, {"text": "", "calls": []})

    def frame_events(self, events: list[Json]) -> str:
        return "".join(f"{serialize(event)}\n" for event in events)

    def parse_reply(self, messages: list[Json]) -> Json:
        return {
            "text": "".join(message.get("content", "") for message in messages),
            "calls": [
                create_call(None, call["function"]["name"], call["function"]["arguments"])
                for message in messages
                for call in message.get("tool_calls", [])
            ],
        }


WIRE_FORMATS: dict[str, WireFormat] = {
    "anthropic": AnthropicFormat(),
    "openai-chat": ChatFormat(),
    "openai-responses": ResponsesFormat(),
    "gemini": GeminiFormat(),
    "ollama": OllamaFormat(),
}


def parse_history(wire_format: WireFormat, request: Json) -> list[Json]:
    """Returns the model's earlier replies in `request`."""

    def is_from_model(message: Json) -> bool:
        is_call = message.get("type") in ("function_call", "computer_call")
        return is_call or message.get("role") in ("assistant", "model")

    groups = itertools.groupby(request[wire_format.history_key], is_from_model)
    return [wire_format.parse_reply(list(messages)) for is_reply, messages in groups if is_reply]
