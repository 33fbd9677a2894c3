// Reports the next press in this frame through the `reportPress` binding of the isolated world.
//
// If the client point (x, y) is on a child frame, stores its element in `frameOwner` and returns the
// origin and scale of its viewport. Otherwise returns null.
function observePress(token, x, y) {
  const LISTENER_TIMEOUT_MS = 60_000;
  const MAX_NAME_LENGTH = 80;
  const CONTROL_SELECTOR = `a[href], button, input, select, textarea, summary, label, [role=button],
    [role=link], [role=checkbox], [role=radio], [role=switch], [role=tab], [role=option],
    [role^=menuitem], [role=treeitem], [role=textbox], [role=combobox], [role=slider]`;
  const TAG_ROLES = { a: "link", img: "image", select: "combobox", textarea: "textbox" };
  const INPUT_ROLES = {
    button: "button", checkbox: "checkbox", image: "button", number: "spinbutton", radio: "radio",
    range: "slider", reset: "button", search: "searchbox", submit: "button",
  };

  function getRole(element) {
    const tag = element.localName;
    const implicitRole = tag === "input" ? (INPUT_ROLES[element.type] ?? "textbox") : TAG_ROLES[tag];
    return element.getAttribute("role") ?? implicitRole ?? tag;
  }

  function getName(element) {
    const labelIds = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
    const isField = element.matches("input, select, textarea");
    // The text of a container describes its children, not the pressed point.
    const hasOwnText = element.matches(CONTROL_SELECTOR) || element.childElementCount === 0;
    const candidates = [
      labelIds.map((id) => element.getRootNode().getElementById(id)?.textContent).join(" "),
      element.getAttribute("aria-label"),
      element.labels?.[0]?.innerText,
      element.matches("input:is([type=button], [type=reset], [type=submit])") ? element.value : null,
      hasOwnText && !isField ? element.innerText : null,
      ...["alt", "title", "placeholder"].map((name) => element.getAttribute(name)),
    ];
    const name = candidates.find((text) => text?.trim()) ?? "";
    return name.trim().replace(/\s+/g, " ").slice(0, MAX_NAME_LENGTH).toWellFormed();
  }

  function handlePress(event) {
    if (!event.isTrusted) return;
    removeEventListener("pointerdown", handlePress, true);
    const path = event.composedPath().filter((node) => node instanceof Element);
    const target = path.find((element) => element.matches(CONTROL_SELECTOR)) ?? path[0];
    const element = target && {
      id: (target.getAttribute("bid") ?? target.getAttribute("id") ?? "").toWellFormed(),
      role: getRole(target),
      name: getName(target),
    };
    reportPress(JSON.stringify({ token, point: [event.clientX, event.clientY], element }));
  }

  function findElementAtPoint() {
    let element = document.elementFromPoint(x, y);
    for (;;) {
      const inner = element?.shadowRoot?.elementFromPoint(x, y);
      if (!inner || inner === element) return element;
      element = inner;
    }
  }

  // Whether the element is at most scaled and translated.
  function isAxisAligned(element) {
    for (let node = element; node; node = node.parentElement ?? node.getRootNode().host) {
      const { transform, rotate, scale } = getComputedStyle(node);
      const { is2D, a, b, c, d } = new DOMMatrix(transform);
      if (!is2D || b !== 0 || c !== 0 || a <= 0 || d <= 0) return false;
      if (rotate !== "none" || scale.includes("-")) return false;
    }
    return true;
  }

  const signal = AbortSignal.timeout(LISTENER_TIMEOUT_MS);
  addEventListener("pointerdown", handlePress, { capture: true, passive: true, signal });

  const owner = findElementAtPoint();
  if (!owner?.matches("iframe, frame") || !isAxisAligned(owner)) return null;
  globalThis.frameOwner = owner;
  const bounds = owner.getBoundingClientRect();
  const style = getComputedStyle(owner);
  // offsetWidth and offsetHeight are rounded, so a smaller difference is not a transform.
  const getScale = (size, layoutSize) => (Math.abs(size - layoutSize) < 1 ? 1 : size / layoutSize);
  const scale = [getScale(bounds.width, owner.offsetWidth), getScale(bounds.height, owner.offsetHeight)];
  const origin = [
    bounds.left + (owner.clientLeft + parseFloat(style.paddingLeft)) * scale[0],
    bounds.top + (owner.clientTop + parseFloat(style.paddingTop)) * scale[1],
  ];
  return { origin, scale };
}
