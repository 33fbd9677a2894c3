"""One conversation through each official SDK, which finds its server only in the environment.

A session imports its SDK when it is created, since an import takes seconds.
"""

import base64
import copy
import json
import os
import sys
from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from wire_formats import MODEL, WIRE_FORMATS, Json

TOOL_RESULT = "done"


@dataclass(frozen=True)
class Options:
    goal: str
    is_streamed: bool = True
    # Only the Responses API has these two.
    is_chained: bool = False
    uses_websocket: bool = False


def require_loopback_url(variable: str) -> None:
    """Exits unless `variable` names a loopback server. An SDK's default is its vendor's host."""
    url = urlsplit(os.environ.get(variable, ""))
    if url.scheme != "http" or url.hostname != "127.0.0.1" or url.port is None:
        sys.exit(f"invalid {variable}: expected http://127.0.0.1:PORT, got {url.geturl()!r}")


def encode_base64(png: bytes) -> str:
    return base64.b64encode(png).decode()


def encode_data_url(png: bytes) -> str:
    return f"data:image/png;base64,{encode_base64(png)}"


def dump_model(model: Any) -> Json:  # noqa: ANN401
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False))


class Session:
    api: str
    base_url_variable: str
    client: Any

    def __init__(self, options: Options) -> None:
        require_loopback_url(self.base_url_variable)
        self.options = options
        self.history: list[Any] = []
        self.pending_calls: list[Json] = []
        self.connect()

    def connect(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.client.close()

    def exchange_messages(self, png: bytes) -> dict[str, list[Json]]:
        """Returns each copy of the model's messages that the SDK exposes, including `final`."""
        raise NotImplementedError

    def send_screenshot(self, png: bytes) -> dict[str, Json]:
        """Returns each copy of the reply by its name."""
        parse_reply = WIRE_FORMATS[self.api].parse_reply
        copies = self.exchange_messages(png)
        replies = {name: parse_reply(messages) for name, messages in copies.items()}
        self.pending_calls = replies["final"]["calls"]
        return replies


class AnthropicSession(Session):
    api = "anthropic"
    base_url_variable = "ANTHROPIC_BASE_URL"

    def connect(self) -> None:
        import anthropic

        self.client = anthropic.Anthropic(max_retries=0)

    def exchange_messages(self, png: bytes) -> dict[str, list[Json]]:
        source = {"type": "base64", "media_type": "image/png", "data": encode_base64(png)}
        image = {"type": "image", "source": source}
        content: list[Json] = [
            {"type": "tool_result", "tool_use_id": call["id"], "content": TOOL_RESULT}
            for call in self.pending_calls
        ]
        if content:
            content[-1]["content"] = [image]
        else:
            content = (
                [image] if self.history else [{"type": "text", "text": self.options.goal}, image]
            )
        self.history.append({"role": "user", "content": content})
        request = {"model": MODEL, "max_tokens": 1000, "messages": self.history}
        copies = {}
        if self.options.is_streamed:
            with self.client.messages.stream(**request) as stream:
                copies["deltas"] = [{"content": self.join_deltas(stream)}]
                message = stream.get_final_message()
        else:
            message = self.client.messages.create(**request)
        self.history.append({"role": "assistant", "content": message.content})
        return copies | {"final": [dump_model(message)]}

    def join_deltas(self, stream: Any) -> list[Json]:  # noqa: ANN401
        blocks = []
        arguments: dict[int, str] = defaultdict(str)
        for event in stream:
            if event.type == "content_block_start":
                blocks.append(dump_model(event.content_block))
            elif event.type == "content_block_delta" and event.delta.type == "text_delta":
                blocks[event.index]["text"] += event.delta.text
            elif event.type == "content_block_delta":
                arguments[event.index] += event.delta.partial_json
        for index, text in arguments.items():
            blocks[index]["input"] = json.loads(text)
        return blocks


class OpenaiSession(Session):
    base_url_variable = "OPENAI_BASE_URL"

    def connect(self) -> None:
        import openai

        self.client = openai.OpenAI(max_retries=0)


class ChatSession(OpenaiSession):
    api = "openai-chat"

    def exchange_messages(self, png: bytes) -> dict[str, list[Json]]:
        content: list[Json] = [{"type": "image_url", "image_url": {"url": encode_data_url(png)}}]
        if not self.history:
            content.insert(0, {"type": "text", "text": self.options.goal})
        for call in self.pending_calls:
            self.history.append(
                {"role": "tool", "tool_call_id": call["id"], "content": TOOL_RESULT}
            )
        self.history.append({"role": "user", "content": content})
        completions = self.client.chat.completions
        copies = {}
        if self.options.is_streamed:
            with completions.stream(model=MODEL, messages=self.history) as stream:
                chunks = [dump_model(event.chunk) for event in stream if event.type == "chunk"]
                completion = stream.get_final_completion()
            copies["deltas"] = [self.join_deltas(chunks)]
        else:
            completion = completions.create(model=MODEL, messages=self.history)
        message = dump_model(completion.choices[0].message)
        self.history.append(message)
        return copies | {"final": [message]}

    def join_deltas(self, chunks: list[Json]) -> Json:
        text = ""
        calls: dict[int, Json] = {}
        for delta in (choice["delta"] for chunk in chunks for choice in chunk["choices"]):
            text += delta.get("content", "")
            for part in delta.get("tool_calls", []):
                empty_call = {"id": "", "function": {"name": "", "arguments": ""}}
                call = calls.setdefault(part["index"], empty_call)
                call["id"] += part.get("id", "")
                for key, value in part.get("function", {}).items():
                    call["function"][key] += value
        return {"content": text, "tool_calls": list(calls.values())}


class ResponsesSession(OpenaiSession):
    api = "openai-responses"

    def connect(self) -> None:
        super().connect()
        self.previous_id: str | None = None
        if self.options.uses_websocket:
            self.websocket = self.client.responses.connect().enter()

    def close(self) -> None:
        if self.options.uses_websocket:
            self.websocket.close()
        super().close()

    def create_input(self, png: bytes) -> list[Json]:
        url = encode_data_url(png)
        if any(call["name"] == "computer_call" for call in self.pending_calls):
            output = {"type": "computer_screenshot", "image_url": url}
            return [
                {"type": "computer_call_output", "call_id": call["id"], "output": output}
                for call in self.pending_calls
            ]
        content = [{"type": "input_image", "image_url": url, "detail": "original"}]
        if not self.history:
            content.insert(0, {"type": "input_text", "text": self.options.goal})
        outputs: list[Json] = [
            {"type": "function_call_output", "call_id": call["id"], "output": TOOL_RESULT}
            for call in self.pending_calls
        ]
        return [*outputs, {"role": "user", "content": content}]

    def exchange_messages(self, png: bytes) -> dict[str, list[Json]]:
        new_items = self.create_input(png)
        self.history += new_items
        request: Json = {"model": MODEL, "input": self.history}
        if self.options.is_chained and self.previous_id:
            request |= {"input": new_items, "previous_response_id": self.previous_id}
        events = []
        if self.options.uses_websocket:
            self.websocket.response.create(**request)
            for event in self.websocket:
                events.append(dump_model(event))
                if event.type == "response.completed":
                    break
            response = events[-1]["response"]
        elif self.options.is_streamed:
            with self.client.responses.stream(**request) as stream:
                events = [dump_model(event) for event in stream]
                response = dump_model(stream.get_final_response())
        else:
            response = dump_model(self.client.responses.create(**request))
        self.previous_id = response["id"]
        self.history += response["output"]
        return (self.collect_copies(events) if events else {}) | {"final": response["output"]}

    def collect_copies(self, events: list[Json]) -> dict[str, list[Json]]:
        numbers = [event["sequence_number"] for event in events]
        assert numbers == sorted(set(numbers)), f"sequence numbers do not increase: {numbers}"
        copies: dict[str, list[Json]] = defaultdict(list)
        for event in events:
            match event["type"].removeprefix("response."):
                case "output_item.added":
                    for name in ("deltas", "done_values", "done_parts"):
                        copies[name].append(copy.deepcopy(event["item"]))
                case "output_text.delta":
                    copies["deltas"][event["output_index"]]["content"].append(
                        {"text": event["delta"]}
                    )
                case "output_text.done":
                    copies["done_values"][event["output_index"]]["content"].append(event)
                case "content_part.done":
                    copies["done_parts"][event["output_index"]]["content"].append(event["part"])
                case "function_call_arguments.delta":
                    copies["deltas"][event["output_index"]]["arguments"] += event["delta"]
                case "function_call_arguments.done":
                    for name in ("done_values", "done_parts"):
                        copies[name][event["output_index"]]["arguments"] = event["arguments"]
                case "output_item.done":
                    copies["done_items"].append(event["item"])
        return copies


class GeminiSession(Session):
    api = "gemini"
    base_url_variable = "GOOGLE_GEMINI_BASE_URL"

    def connect(self) -> None:
        from google import genai

        self.client = genai.Client(vertexai=False)
        self.chat = self.client.chats.create(model=MODEL)

    def exchange_messages(self, png: bytes) -> dict[str, list[Json]]:
        from google.genai.types import Part

        image = {"inline_data": {"mime_type": "image/png", "data": png}}
        parts: list[Json] = [
            {"function_response": {"name": call["name"], "response": {"output": TOOL_RESULT}}}
            for call in self.pending_calls
        ]
        history_length = len(self.chat.get_history())
        if parts:
            parts[-1]["function_response"]["parts"] = [image]
        else:
            parts = [image] if history_length else [{"text": self.options.goal}, image]
        message = [Part.model_validate(part) for part in parts]
        copies = {}
        if self.options.is_streamed:
            chunks = self.chat.send_message_stream(message)
            copies["deltas"] = [dump_model(chunk.candidates[0].content) for chunk in chunks]
        else:
            self.chat.send_message(message)
        contents = self.chat.get_history()[history_length + 1 :]
        return copies | {"final": [dump_model(content) for content in contents]}


class OllamaSession(Session):
    api = "ollama"
    base_url_variable = "OLLAMA_HOST"

    def connect(self) -> None:
        import ollama

        self.client = ollama.Client()

    def exchange_messages(self, png: bytes) -> dict[str, list[Json]]:
        text = "" if self.history else self.options.goal
        for call in self.pending_calls:
            self.history.append({"role": "tool", "tool_name": call["name"], "content": TOOL_RESULT})
        self.history.append({"role": "user", "content": text, "images": [png]})
        result = self.client.chat(MODEL, self.history, stream=self.options.is_streamed)
        chunks = result if self.options.is_streamed else [result]
        parts = [dump_model(chunk.message) for chunk in chunks]
        message = {
            "role": "assistant",
            "content": "".join(part.get("content", "") for part in parts),
            "tool_calls": [call for part in parts for call in part.get("tool_calls", [])],
        }
        self.history.append(message)
        return {"final": [message]}


SESSION_CLASSES = {
    session_class.api: session_class
    for session_class in (
        AnthropicSession,
        ChatSession,
        ResponsesSession,
        GeminiSession,
        OllamaSession,
    )
}
