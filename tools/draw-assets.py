#!/usr/bin/env python3
"""Draws the icon and the demo run in assets. Needs Pillow."""
import json
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

ASSETS = Path(__file__).resolve().parent.parent / "assets"
Box = tuple[int, int, int, int]
INK, GREY, LINE, BLUE = "#1b1f29", "#6b7280", "#e3e6ec", "#2f6bed"


class Screen:
    """A screenshot that remembers where its controls are."""

    def __init__(self, name: str, size: tuple[int, int], ground: str) -> None:
        self.name, self.size = name, size
        self.image = Image.new("RGB", (size[0] * 2, size[1] * 2), ground)
        self.draw = ImageDraw.Draw(self.image)
        self.controls: dict[str, Box] = {}

    def box(self, box: Box, fill: str, radius: int = 0, outline: str | None = None, name: str = "") -> None:
        self.draw.rounded_rectangle([2 * edge for edge in box], 2 * radius, fill, outline, 3)
        if name:
            self.controls[name] = box

    def text(self, x: int, y: int, text: str, size: int, fill: str = INK, bold: bool = False, anchor: str = "lm") -> None:
        font = ASSETS / "fonts" / ("Inter-SemiBold.otf" if bold else "Inter-Regular.otf")
        self.draw.text((2 * x, 2 * y), text, fill, ImageFont.truetype(font, 2 * size), anchor)

    def button(self, box: Box, label: str, size: int, primary: bool = False) -> None:
        self.box(box, BLUE if primary else "white", size // 2, None if primary else "#cfd4de", label)
        self.text((box[0] + box[2]) // 2, (box[1] + box[3]) // 2, label, size, "white" if primary else INK, primary, "mm")

    def phone_bars(self) -> None:
        self.text(60, 52, "9:30", 38, bold=True)
        for index in range(4):
            self.box((880 + index * 14, 60 - index * 7, 888 + index * 14, 68), INK, 2)
        self.box((960, 38, 1022, 68), INK, 8)
        self.box((400, 2362, 680, 2372), INK, 5)

    def save(self) -> None:
        small = self.image.resize(self.size, Image.LANCZOS)
        small.quantize(192, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(ASSETS / "demo" / self.name, optimize=True)


def settings() -> Screen:
    screen = Screen("phone-settings.png", (1080, 2400), "#f2f4f8")
    screen.phone_bars()
    screen.text(60, 230, "Settings", 84, bold=True)
    screen.box((48, 330, 1032, 450), "white", 60, name="Search")
    screen.text(110, 390, "Search settings", 42, GREY)
    rows = [("Wi-Fi", "Home network", "#2f6bed", True), ("Bluetooth", "Off", "#4f9cf0", False), ("Airplane mode", "Off", "#f0962f", False),
            ("Notifications", "12 apps", "#e5567a", None), ("Sound", "Volume and vibration", "#8a63e8", None), ("Dark theme", "Follows sunset", "#3b4254", False),
            ("Battery saver", "78% left", "#34b56f", False), ("Storage", "41 GB free", "#1fa8a0", None), ("About phone", "Version 15", "#8c93a3", None)]
    screen.box((48, 510, 1032, 510 + 196 * len(rows)), "white", 44)
    for index, (title, detail, colour, is_on) in enumerate(rows):
        top = 510 + 196 * index
        screen.box((88, top + 50, 184, top + 146), colour, 28)
        screen.text(136, top + 98, title[0], 46, "white", True, "mm")
        screen.text(224, top + 72, title, 46)
        screen.text(224, top + 130, detail, 35, GREY)
        if is_on is None:
            screen.text(980, top + 94, "›", 64, GREY, anchor="mm")
            screen.controls[title] = (48, top + 8, 1032, top + 188)
        else:
            screen.box((856, top + 60, 992, top + 136), BLUE if is_on else "#cfd4de", 38, name=title)
            screen.box((924 if is_on else 864, top + 68, 984 if is_on else 924, top + 128), "white", 30)
    return screen


def shop() -> Screen:
    screen = Screen("phone-shop.png", (1080, 2400), "white")
    screen.phone_bars()
    screen.button((48, 130, 250, 230), "Back", 38)
    screen.button((830, 130, 1032, 230), "Cart", 38)
    screen.box((48, 280, 1032, 1180), "#e6efe9", 48)
    for box, fill, radius in [((440, 400, 640, 560), "#2c5a48", 80), ((476, 436, 604, 540), "#e6efe9", 50), ((320, 500, 760, 1070), "#3d7a62", 130),
                              ((390, 790, 690, 1010), "#2c5a48", 44), ((420, 840, 660, 854), "#e9c46a", 7), ((410, 630, 670, 644), "#e9c46a", 7)]:
        screen.box(box, fill, radius)
    screen.text(48, 1280, "Trail backpack", 68, bold=True)
    screen.text(1032, 1280, "$79", 68, bold=True, anchor="rm")
    screen.text(48, 1370, "Light, waterproof, with a laptop sleeve.", 40, GREY)
    screen.text(48, 1500, "Size", 42, bold=True)
    screen.text(48, 1770, "Colour", 42, bold=True)
    for index, (size, colour, fill) in enumerate([("18 L", "Green", "#3d7a62"), ("24 L", "Sand", "#d9b98a"), ("32 L", "Navy", "#2b3a67")]):
        screen.button((48 + index * 250, 1560, 268 + index * 250, 1680), size, 42)
        screen.box((48 + index * 150, 1830, 158 + index * 150, 1940), fill, 55, name=colour)
    screen.button((48, 2140, 360, 2290), "Save", 46)
    screen.button((400, 2140, 1032, 2290), "Add to cart", 46, primary=True)
    return screen


@dataclass(frozen=True)
class MailState:
    selected_index: int = 1
    draft: str = "Thanks, all received."
    confirmation: str = ""


def mail(state: MailState = MailState(), name: str = "desktop-mail.png") -> Screen:
    screen = Screen(name, (1920, 1080), "white")
    screen.box((0, 0, 280, 1080), "#f2f4f8")
    screen.text(28, 44, "Mail", 28, bold=True)
    screen.button((24, 92, 256, 144), "Compose", 19, primary=True)
    for index, folder in enumerate(["Inbox", "Starred", "Sent", "Drafts", "Trash"]):
        screen.box((16, 176 + index * 50, 264, 220 + index * 50), "#dde6fb" if index == 0 else "#f2f4f8", 9, name=folder)
        screen.text(36, 198 + index * 50, folder, 19, bold=index == 0)
    screen.box((304, 22, 796, 68), "#f2f4f8", 23, name="Search")
    screen.text(330, 45, "Search mail", 18, GREY)
    letters = [("Build service", "Nightly build passed"), ("Billing", "Your March invoice"), ("Design team", "Review on Thursday"), ("Travel desk", "Booking confirmed"), ("Library", "Two books are due"),
               ("Calendar", "Planning moved to 14:00"), ("Support", "Ticket 4821 is closed"), ("Security", "New sign-in on a laptop"), ("Newsletter", "This week in tooling"), ("Facilities", "Lift service on Monday")]
    for index, (sender, subject) in enumerate(letters):
        top = 92 + index * 98
        screen.box((281, top, 820, top + 97), "#eef3fd" if index == state.selected_index else "white", name=subject)
        screen.box((281, top + 97, 820, top + 97), LINE)
        screen.text(308, top + 32, sender, 19, bold=index < 3)
        screen.text(308, top + 65, subject, 18, GREY)
        screen.text(796, top + 32, f"{17 - index}:05", 16, GREY, anchor="rm")
    screen.box((820, 0, 821, 1080), LINE)
    for index, label in enumerate(["Archive", "Delete", "Snooze"]):
        screen.button((1500 + index * 134, 22, 1618 + index * 134, 68), label, 18)
    sender, subject = letters[state.selected_index]
    screen.text(868, 140, subject, 36, bold=True)
    screen.text(868, 192, f"{sender}, to you", 19, GREY)
    is_invoice = sender == "Billing"
    body = ["Your invoice for March is attached. It is due on 15 April,", "and no action is needed if you pay by direct debit."] if is_invoice else [f"{subject}. The details are in your account."]
    for index, line in enumerate(["Hello,", "", *body, "", "Thank you."]):
        screen.text(868, 270 + index * 34, line, 21)
    if is_invoice:
        screen.button((868, 510, 1130, 574), "invoice-march.pdf", 18)
    if state.confirmation:
        screen.box((24, 996, 424, 1056), INK, 10)
        screen.text(48, 1026, state.confirmation, 20, "white")
    screen.box((868, 760, 1886, 1050), "white", 14, "#cfd4de")
    screen.controls["Reply"] = (890, 785, 1110, 820)
    screen.text(896, 802, state.draft or "Write a reply", 21, INK if state.draft else GREY)
    screen.button((1630, 978, 1740, 1028), "Attach", 18)
    screen.button((1756, 978, 1866, 1028), "Send", 18, primary=True)
    return screen


def step(screen: Screen, control: str, instruction: str, model: str, error: tuple[int, int]) -> dict[str, object]:
    """One step. Each made-up model has its own fault, and `error` is its aim in pixels."""
    box, (width, height) = screen.controls[control], screen.size
    x, y = (box[0] + box[2]) / 2 + error[0], (box[1] + box[3]) / 2 + error[1]
    line: dict[str, object] = {"model": model, "image": screen.name, "instruction": instruction, "box": box}
    if model == "grid-model":  # Answers on a 0-1000 grid, and its harness takes that for pixels.
        point = [round(x / width * 1000), round(y / height * 1000)]
        return line | {"reply": f"Thought: The {control} control does that.\nAction: click(point='<point>{point[0]} {point[1]}</point>')", "coord_scale": 0}
    if model == "relay-model":  # Sits behind a relay that shrinks every picture to Claude's budget.
        seen = (1456, 819) if width > height else (706, 1568)
        call = {"type": "tool_use", "name": "computer", "input": {"action": "left_click", "coordinate": [round(x / width * seen[0]), round(y / height * seen[1])]}}
        return line | {"reply": json.dumps(call), "space": "pixels"}
    return line | {"reply": f"mouse_click(x={round(x / width * 1000)}, y={round(y / height * 1000)})", "coord_scale": 1000}


def demo() -> None:
    phone, store, desk = screens = settings(), shop(), mail()
    for screen in screens:
        screen.save()
    steps = {
        "grid-model": [(desk, "Send", "Send the reply", (3, -2)), (desk, "Archive", "Archive this mail", (-5, 1)), (phone, "Dark theme", "Turn on the dark theme", (6, 4)),
                       (store, "Add to cart", "Add the backpack to the cart", (12, -6)), (desk, "invoice-march.pdf", "Open the attachment", (-9, 3)),
                       (phone, "Bluetooth", "Turn on Bluetooth", (-4, 2)), (store, "24 L", "Pick the 24 litre size", (5, 5))],
        "relay-model": [(desk, "Delete", "Delete this mail", (2, 1)), (desk, "Attach", "Attach a file", (-3, 2)), (phone, "Battery saver", "Turn on the battery saver", (4, -3)),
                        (store, "Navy", "Choose navy", (2, 3)), (desk, "Compose", "Write a new mail", (5, 0)), (store, "Cart", "Open the cart", (-3, -2))],
        "shaky-model": [(desk, "Snooze", "Snooze this mail", (-18, 41)), (desk, "Drafts", "Open the drafts", (14, 5)), (phone, "Storage", "Show the storage", (-30, 12)),
                        (store, "Sand", "Choose sand", (84, -20)), (desk, "Search", "Search the mail", (20, -4)), (phone, "Wi-Fi", "Turn off Wi-Fi", (-7, 6))],
    }
    lines = [step(screen, control, text, model, error) for model, rows in steps.items() for screen, control, text, error in rows]
    (ASSETS / "demo" / "trace.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


MAIL_INDICES = {"Your March invoice": 1, "Booking confirmed": 3, "Two books are due": 4, "This week in tooling": 8}
CONFIRMATIONS = {"Archive": "Archived", "Delete": "Moved to the trash", "Snooze": "Snoozed until tomorrow", "Send": "Sent", "invoice-march.pdf": "Downloaded invoice-march.pdf"}
# Each action is a control to click, or text to type in quotes, with the reasoning for it.
TASKS = {
    "archive-booking": ("Archive the booking confirmation", [("Booking confirmed", "The booking is fourth in the list. I will open it"), ("Archive", "Now I will press Archive")]),
    "reply-to-billing": ("Tell Billing that the invoice is paid", [("Reply", "The invoice is open. I will focus the reply box"), ("'Paid today.", "I will write the reply"), ("Send", "The reply is ready. I will press Send")]),
    "snooze-library": ("Snooze the library's reminder", [("Two books are due", "I will open the library's mail"), ("Snooze", "I will press Snooze")]),
    "download-invoice": ("Download the March invoice", [("Your March invoice", "I will select the mail from Billing"), ("invoice-march.pdf", "I will click the attachment")]),
    "delete-newsletter": ("Delete the newsletter", [("This week in tooling", "The newsletter is near the end. I will open it"), ("Delete", "I will press Delete")]),
}


def apply_click(state: MailState, screen: Screen, point: list[int]) -> MailState:
    """The state after a click on the control at `point`, if there is one."""
    for name, (left, top, right, bottom) in screen.controls.items():
        if left <= point[0] <= right and top <= point[1] <= bottom:
            return replace(state, selected_index=MAIL_INDICES.get(name, state.selected_index), confirmation=CONFIRMATIONS.get(name, ""))
    return state


def write_episodes() -> None:
    """Runs two made-up agents on the mail screen. Both aim well, but one answers on a 0-1000 grid."""
    screens: dict[MailState, Screen] = {}

    def get_screen(state: MailState) -> Screen:
        if state not in screens:
            screens[state] = mail(state, f"mail-{len(screens):02}.png")
            screens[state].save()
        return screens[state]

    lines = []
    # Both agents predict on a 0-1000 grid. Only the second one's harness converts from it.
    for model, scale in [("grid-agent", (1.0, 1.0)), ("fixed-agent", (1.92, 1.08))]:
        for task, (goal, actions) in TASKS.items():
            state = MailState(draft="")
            steps: list[dict[str, object]] = []
            for control, reasoning in actions:
                screen = get_screen(state)
                if control.startswith("'"):
                    state = replace(state, draft=control[1:] if model == "fixed-agent" else "")
                    steps.append({"image": screen.name, "operation": {"type": control[1:]}, "reasoning": f"{reasoning}."})
                    continue
                left, top, right, bottom = screen.controls[control]
                # A row of the list is clicked on its subject.
                x, y = (left + 90, top + 65) if control in MAIL_INDICES else ((left + right) / 2, (top + bottom) / 2)
                predicted = [round(x / 1.92), round(y / 1.08)]
                point = [round(predicted[0] * scale[0]), round(predicted[1] * scale[1])]
                for attempt in [f"{reasoning}.", "Nothing happened. I will click it again."]:
                    previous_state, state = state, apply_click(state, screen, point)
                    steps.append({"image": screen.name, "image_after": get_screen(state).name, "reply": f"Thought: {attempt}\nAction: click({predicted[0]}, {predicted[1]})", "executed": point})
                    if state != previous_state or control not in CONFIRMATIONS:
                        break
            steps.append({"image": get_screen(state).name, "operation": {"finish": None}})
            episode = {"model": model, "episode": f"{task}-{model}", "goal": goal, "success": state.confirmation == CONFIRMATIONS[actions[-1][0]]}
            lines += [episode | step for step in steps]
    (ASSETS / "demo" / "untargeted.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def icon() -> None:
    image = Image.new("RGBA", (1024, 1024))
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((48, 48, 976, 976), 210, "#171a22")
    draw.rounded_rectangle((232, 232, 792, 792), 90, outline="#4ade80", width=60)
    for box in [(476, 130, 548, 430), (476, 594, 548, 894), (130, 476, 430, 548), (594, 476, 894, 548)]:
        draw.rounded_rectangle(box, 36, "#ff69a5")
    image.resize((128, 128), Image.LANCZOS).save(ASSETS / "icon.png", optimize=True)


if __name__ == "__main__":
    demo()
    write_episodes()
    icon()
