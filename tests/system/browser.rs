//! The Chromium backend against a real browser.

use std::{
    assert_matches,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tapscope::{
    device::{
        CdpError, Device, DeviceAddress, DeviceError, DeviceInputEvent, DevicePoint,
        DeviceProvider, ElementNode, ElementTree, InjectError, InputEvent, Landing, MouseButton,
        PlanError, TouchPhase,
    },
    geometry::{Image, Point, Rect, Size, Vector},
    support::runtime::block_on,
};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use crate::{
    chromium::Chromium,
    support::{
        contract::{ContractFixture, check_contract},
        from, wait_until,
    },
};

const VIEWPORT_SIZE: Size = Size::new(600, 400);
const ELEMENTS_TIMEOUT: Duration = Duration::from_mins(1);

/// A red button with no label, whose pixels in a capture are the ground truth for its bounds.
const TARGET_HTML: &str = r#"<button id=target aria-label=Go onclick="window.wasClicked = true"
    style="position:absolute; left:120px; top:150px; width:100px; height:40px; border:0;
    background:#f00"></button>"#;

fn create_page(body: &str) -> String {
    format!("<!doctype html><body style='margin:0; height:3000px'>{body}")
}

/// A page that is scrolled by 500 pixels, and shows [`TARGET_HTML`].
fn create_scrolled_page(head: &str) -> String {
    create_page(&format!(
        "{head}<div style='position:absolute; top:500px'>{TARGET_HTML}</div>
        <script>scrollTo(0, 500)</script>"
    ))
}

fn start_browser(body: &str) -> (Chromium, Arc<dyn Device>) {
    let chromium = Chromium::start(VIEWPORT_SIZE, 1.0, &create_page(body));
    let device = chromium.open_device();
    (chromium, device)
}

fn create_provider(address: &str) -> Arc<dyn DeviceProvider> {
    address.parse::<DeviceAddress>().unwrap().create_provider()
}

fn create_tap(x: f64, y: f64) -> DeviceInputEvent {
    InputEvent::Tap(Point::new(x, y))
}

fn create_key(chord: &str) -> DeviceInputEvent {
    InputEvent::Key(chord.parse().unwrap())
}

#[track_caller]
fn find_node<'a>(tree: &'a ElementTree, id: &str) -> &'a ElementNode {
    let node = tree.nodes.iter().find(|node| node.element.id == id);
    node.unwrap_or_else(|| panic!("no element {id} in {tree:#?}"))
}

/// Checks the display, the element bounds and a tap against the red pixels of a capture.
#[track_caller]
fn check_target(device: &dyn Device, case: &str) {
    let display = device.read_display().unwrap();
    let image = device.capture(&display).unwrap().decoded;
    assert_eq!(display.size, image.size(), "{case}");
    let red_pixels = image.pixels.enumerate_pixels().filter(|pixel| pixel.2.0 == [255, 0, 0, 255]);
    let mut expected: Rect<Image> =
        Rect::from_points(red_pixels.map(|(x, y, _)| Point::new(f64::from(x), f64::from(y))));
    assert!(!expected.is_empty(), "{case}: the capture does not show the button");
    expected.max += Vector::one();

    let tree = device.read_elements(ELEMENTS_TIMEOUT).unwrap();
    let actual = find_node(&tree, "target").element.bounds;
    let error = actual.min.distance_to(expected.min).max(actual.max.distance_to(expected.max));
    assert!(error <= 2.0, "{case}: expected {expected:?}, got {actual:?}");

    // Near a corner, a small error in the scale misses the button.
    for corner in [expected.min + Vector::splat(2.0), expected.max - Vector::splat(3.0)] {
        let point: DevicePoint = corner.cast_unit();
        let landing = device.inject(&[InputEvent::Tap(point)]).unwrap();
        let landing = landing.unwrap_or_else(|| panic!("{case}: no landing"));
        assert_eq!(landing.element.as_deref(), Some("button “Go”"), "{case}");
        assert!(landing.point.distance_to(point) <= 1.0, "{case}: {landing:?} for {point:?}");
    }
}

/// Checks that a scroll moves the button by as many capture pixels as requested.
#[track_caller]
fn check_scroll_distance(device: &dyn Device, case: &str) {
    let read_top = || {
        let tree = device.read_elements(ELEMENTS_TIMEOUT).unwrap();
        find_node(&tree, "target").element.bounds.min.y
    };
    let expected = read_top() - 30.0;
    let scroll = InputEvent::Scroll { point: Point::new(9.0, 9.0), delta: Vector::new(0.0, 30.0) };
    device.inject(&[scroll]).unwrap();
    let mut poll_count = 0;
    wait_until(case, || {
        let actual = read_top();
        poll_count += 1;
        assert!(poll_count < 200, "{case}: expected the top at {expected}, got {actual}");
        (actual - expected).abs() <= 2.0
    });
}

/// Forwards a loopback port to the browser, and can fail as soon as the page reports a press.
#[derive(Default)]
struct Relay {
    is_armed: AtomicBool,
    has_failed: AtomicBool,
}

impl Relay {
    /// Returns the relay's port.
    fn listen(self: Arc<Self>, browser_port: u16) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let browser = TcpStream::connect(("127.0.0.1", browser_port)).unwrap();
                for (source, sink) in [(&client, &browser), (&browser, &client)] {
                    let (source, sink) = (source.try_clone().unwrap(), sink.try_clone().unwrap());
                    let relay = self.clone();
                    thread::spawn(move || {
                        relay.forward(&source, &sink).ok();
                        sink.shutdown(Shutdown::Both).ok();
                    });
                }
            }
        });
        port
    }

    fn forward(&self, mut source: &TcpStream, mut sink: &TcpStream) -> io::Result<()> {
        sink.set_nodelay(true)?;
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = source.read(&mut buffer)?;
            let has_report = memchr::memmem::find(&buffer[..length], b"bindingCalled").is_some();
            if has_report && self.is_armed.load(Ordering::SeqCst) {
                self.has_failed.store(true, Ordering::SeqCst);
            }
            if length == 0 || self.has_failed.load(Ordering::SeqCst) {
                return Ok(());
            }
            sink.write_all(&buffer[..length])?;
        }
    }
}

struct BrowserFixture {
    chromium: Chromium,
    relay: Arc<Relay>,
    device: Arc<dyn Device>,
}

impl ContractFixture for BrowserFixture {
    fn device(&self) -> Arc<dyn Device> {
        self.device.clone()
    }

    fn reset(&self) {
        self.chromium.evaluate("taps = []; document.body.style.background = '#eee'");
        self.chromium.wait_for_frame();
    }

    fn button_point(&self) -> Point<Image> {
        Point::new(341.0, 341.0)
    }

    fn inert_point(&self) -> Point<Image> {
        Point::new(901.0, 601.0)
    }

    fn read_taps(&self) -> Vec<Point<Image>> {
        from(&self.chromium.evaluate("taps"))
    }

    fn disconnect_after_next_tap(&self) {
        self.relay.is_armed.store(true, Ordering::SeqCst);
    }
}

#[test]
fn browser_meets_the_contract() {
    let page = create_page(&format!(
        "{TARGET_HTML}<script>
        onpointerdown = event => taps.push([event.clientX * 2, event.clientY * 2]);
        target.onclick = () => document.body.style.background = '#246';
        </script>"
    ));
    let chromium = Chromium::start(VIEWPORT_SIZE, 2.0, &page);
    let relay = Arc::new(Relay::default());
    let port = relay.clone().listen(chromium.port());
    let device = create_provider(&format!("cdp:127.0.0.1:{port}")).open_device(None).unwrap();
    check_contract(&BrowserFixture { chromium, relay, device });
}

#[test]
fn scrolled_page_is_mapped_at_every_device_scale() {
    for scale in [1.0, 2.0, 3.0] {
        let chromium = Chromium::start(VIEWPORT_SIZE, scale, &create_scrolled_page(""));
        let device = chromium.open_device();
        let case = format!("scale {scale}");
        let expected_size = Size::checked(600.0 * scale, 400.0 * scale).unwrap();
        assert_eq!(device.read_info().unwrap().display.size, expected_size, "{case}");
        assert_eq!(device.read_display().unwrap().size, expected_size, "{case}");
        check_target(&*device, &case);
        assert_eq!(chromium.evaluate("wasClicked"), true, "{case}");
        check_scroll_distance(&*device, &case);
    }
}

#[test]
fn page_is_mapped_at_a_fractional_device_scale() {
    let chromium = Chromium::start(VIEWPORT_SIZE, 1.25, &create_scrolled_page(""));
    check_target(&*chromium.open_device(), "scale 1.25");
}

#[test]
fn page_is_mapped_under_emulation_by_another_client() {
    let viewport_tag = "<meta name=viewport content='width=device-width, initial-scale=1'>";
    let overflow = format!("{viewport_tag}<div style='width:900px; height:9px'></div>");
    let chromium = Chromium::start(VIEWPORT_SIZE, 2.0, "");
    let device = chromium.open_device();
    for (case, head, width, is_mobile) in [
        ("viewport tag", viewport_tag, 390, true),
        ("no viewport tag", "", 390, true),
        ("content wider than the screen", &overflow, 390, true),
        ("desktop wider than the window", "", 900, false),
    ] {
        let metrics =
            json!({"width": width, "height": 600, "deviceScaleFactor": 3, "mobile": is_mobile});
        chromium.call("Emulation.setDeviceMetricsOverride", &metrics);
        chromium.show(&create_scrolled_page(head));
        check_target(&*device, case);
        check_scroll_distance(&*device, case);
    }
}

#[test]
fn emulation_by_another_client_is_not_disturbed() {
    let (chromium, device) = start_browser(TARGET_HTML);
    let metrics = json!({"width": 390, "height": 600, "deviceScaleFactor": 3, "mobile": true});
    chromium.call("Emulation.setDeviceMetricsOverride", &metrics);
    chromium.call("Emulation.setTouchEmulationEnabled", &json!({"enabled": true}));
    let media = json!({"features": [{"name": "prefers-reduced-motion", "value": "reduce"}]});
    chromium.call("Emulation.setEmulatedMedia", &media);
    let read_state = || {
        chromium.wait_for_frame();
        chromium.evaluate(
            "[innerWidth, innerHeight, devicePixelRatio, navigator.maxTouchPoints,
            matchMedia('(prefers-reduced-motion)').matches]",
        )
    };
    let expected = read_state();
    check_target(&*device, "emulation");
    assert_eq!(read_state(), expected, "while connected");
    drop(device);
    assert_eq!(read_state(), expected, "after disconnecting");
}

#[test]
fn pinch_zoomed_page_is_mapped() {
    let chromium = Chromium::start(VIEWPORT_SIZE, 1.0, &create_scrolled_page(""));
    let device = chromium.open_device();
    chromium.call("Emulation.setPageScaleFactor", &json!({"pageScaleFactor": 2}));
    chromium.wait_for_frame();
    check_scroll_distance(&*device, "pinch zoom");
    assert_ne!(chromium.evaluate("visualViewport.offsetTop"), 0);
    check_target(&*device, "pinch zoom");
}

#[test]
fn browser_zoomed_page_is_mapped() {
    // Each level multiplies the zoom by 1.2.
    let preferences = json!({"partition": {"default_zoom_level": {"x": 1.5_f64.log(1.2)}}});
    let page = create_scrolled_page("");
    let chromium = Chromium::start_with_preferences(VIEWPORT_SIZE, 1.0, &page, &preferences);
    assert_eq!(chromium.evaluate("innerWidth"), 400);
    let device = chromium.open_device();
    check_target(&*device, "browser zoom");
    check_scroll_distance(&*device, "browser zoom");
}

#[test]
fn display_follows_a_resize() {
    let (chromium, device) = start_browser("");
    assert_eq!(device.read_display().unwrap().size, VIEWPORT_SIZE);
    chromium.resize(Size::new(701, 333));
    chromium.wait_for("innerWidth === 701");
    assert_eq!(device.read_display().unwrap().size, Size::new(701, 333));
}

#[test]
fn frame_content_is_mapped() {
    let chromium = Chromium::start(VIEWPORT_SIZE, 2.0, "");
    let device = chromium.open_device();
    let same_site_url = chromium.serve(&create_scrolled_page(""));
    let cross_site_url = same_site_url.replace("127.0.0.1", "localhost");
    let embed = |url: &str, style: &str| {
        create_page(&format!(
            "<iframe src={url} width=400 height=280
            style='margin:20px 30px; border:5px solid; padding:7px; {style}'></iframe>"
        ))
    };
    let nested_url = chromium.serve(&embed(&cross_site_url, ""));
    for (case, page) in [
        ("same site", embed(&same_site_url, "")),
        ("cross site", embed(&cross_site_url, "")),
        ("scaled", embed(&same_site_url, "transform:scale(0.5)")),
        ("nested", embed(&nested_url, "")),
    ] {
        chromium.show(&page);
        wait_until("the frame's first paint", || {
            let capture = device.capture(&device.read_display().unwrap()).unwrap();
            capture.decoded.pixels.pixels().any(|pixel| pixel.0 == [255, 0, 0, 255])
        });
        check_target(&*device, case);
    }
}

#[test]
fn landing_survives_a_navigation() {
    let (chromium, device) = start_browser("");
    let url = chromium.serve("<title>Next</title>").replace("127.0.0.1", "localhost");
    chromium.show(&create_page(&format!("<a href={url} style=display:block><b>Next page</b></a>")));
    let expected =
        Landing { point: Point::new(9.0, 8.0), element: Some("link “Next page”".into()) };
    assert_eq!(device.inject(&[create_tap(9.0, 8.0)]), Ok(Some(expected)));
    device.capture(&device.read_display().unwrap()).unwrap();
    wait_until("the next page", || device.read_info().is_ok_and(|info| info.model == "Next"));
}

#[test]
fn landing_is_absent_if_the_page_hides_the_press() {
    let (_chromium, device) = start_browser(
        "<script>addEventListener('pointerdown', e => e.stopImmediatePropagation(), true)</script>",
    );
    assert_eq!(device.inject(&[create_tap(9.0, 8.0)]), Ok(None));
}

#[test]
fn page_sees_no_trace_of_the_observer() {
    let (chromium, device) = start_browser(TARGET_HTML);
    let script = "[Object.getOwnPropertyNames(window).sort(), document.documentElement.outerHTML]";
    let expected = chromium.evaluate(script);
    assert_matches!(device.inject(&[create_tap(9.0, 8.0)]), Ok(Some(_)));
    assert_eq!(chromium.evaluate(script), expected);
}

#[test]
fn dialog_is_reported_until_it_closes() {
    let (chromium, device) = start_browser("<script>onclick = () => alert('Saved')</script>");
    assert_matches!(device.inject(&[create_tap(9.0, 8.0)]), Ok(Some(_)));
    assert_matches!(
        device.read_display(),
        Err(DeviceError::Cdp(CdpError::DialogOpen { message, .. })) if message == "Saved"
    );
    assert_matches!(device.inject(&[create_tap(9.0, 8.0)]), Err(InjectError::NotDelivered(_)));
    let listed = create_provider(&chromium.serial()).list_devices().unwrap();
    assert_matches!(listed[0].device.read_info(), Err(DeviceError::Cdp(CdpError::Timeout { .. })));

    chromium.call("Page.handleJavaScriptDialog", &json!({"accept": true}));
    wait_until("the dialog to close", || device.read_display().is_ok());
}

#[test]
fn pointer_events_reach_the_page() {
    let (chromium, device) = start_browser(
        "<script>
        log = [];
        for (const type of ['mousedown', 'mouseup', 'dblclick']) addEventListener(type, e => {
            log.push(`${type} ${e.clientX} button ${e.button} count ${e.detail}`);
            e.preventDefault();
        });
        onmousemove = e => window.lastMove = [e.clientX, e.buttons];
        oncontextmenu = e => e.preventDefault();
        </script>",
    );
    let point = Point::new(50.0, 60.0);
    let end = Point::new(90.0, 60.0);
    let click = |button| InputEvent::ButtonClick { point, button };
    let touch = |phase, point| InputEvent::Touch { phase, point };
    let [down, up] = ["mousedown 50 button 0 count 1", "mouseup 50 button 0 count 1"];
    let moved_up = "mouseup 90 button 0 count 1";
    let cases = [
        (
            vec![InputEvent::Tap(point); 2],
            vec![
                down,
                up,
                "mousedown 50 button 0 count 2",
                "mouseup 50 button 0 count 2",
                "dblclick 50 button 0 count 2",
            ],
        ),
        (
            vec![InputEvent::Tap(point), InputEvent::Wait(Duration::ZERO), InputEvent::Tap(point)],
            vec![down, up, down, up],
        ),
        (
            vec![InputEvent::LongPress { point, duration: Duration::from_millis(50) }],
            vec![down, up],
        ),
        (
            vec![click(MouseButton::Right)],
            vec!["mousedown 50 button 2 count 1", "mouseup 50 button 2 count 1"],
        ),
        (
            vec![click(MouseButton::Middle)],
            vec!["mousedown 50 button 1 count 1", "mouseup 50 button 1 count 1"],
        ),
        (vec![InputEvent::Drag { start: point, end }], vec![down, moved_up]),
        (
            vec![
                touch(TouchPhase::Down, point),
                touch(TouchPhase::Move, end),
                touch(TouchPhase::Up, end),
            ],
            vec![down, moved_up],
        ),
    ];
    for (events, expected) in cases {
        let landing = device.inject(&events).unwrap();
        assert_eq!(landing.map(|landing| landing.point), Some(point), "{events:?}");
        assert_eq!(chromium.evaluate("log.splice(0)"), json!(expected), "{events:?}");
    }
    assert_eq!(device.inject(&[InputEvent::Hover(Point::new(33.0, 5.0))]), Ok(None));
    assert_eq!(chromium.evaluate("[lastMove, log]"), json!([[33, 0], []]));
}

#[test]
fn swipe_scrolls_by_its_distance() {
    let (chromium, device) = start_browser("");
    let (start, end) = (Point::new(50.0, 300.0), Point::new(50.0, 100.0));
    device.inject(&[InputEvent::Swipe { start, end, duration: Duration::ZERO }]).unwrap();
    chromium.wait_for("scrollY === 200");
}

#[test]
fn drag_performs_html_drag_and_drop() {
    let (chromium, device) = start_browser(
        r#"<div draggable=true style=height:50px
            ondragstart="event.dataTransfer.setData('text', 'card')"></div>
        <div style="margin-top:200px; height:20px" ondragover="event.preventDefault()"
            ondrop="window.dropped = event.dataTransfer.getData('text')"></div>"#,
    );
    let drag = InputEvent::Drag { start: Point::new(50.0, 20.0), end: Point::new(50.0, 260.0) };
    device.inject(&[drag]).unwrap();
    chromium.wait_for("window.dropped === 'card'");
}

#[test]
fn text_is_typed_verbatim() {
    let (chromium, device) = start_browser(
        "<textarea id=field></textarea><script>keys = []; onkeydown = e => keys.push(e.key)</script>",
    );
    let ascii: String = (' '..='~').collect();
    let text = format!("a\n{ascii}é日本👩‍💻\t${{x}}");
    device.inject(&[create_tap(9.0, 9.0), InputEvent::Text(text.replace('\n', "\r\n"))]).unwrap();
    assert_eq!(chromium.evaluate("field.value"), text);
    assert_eq!(chromium.evaluate("keys.slice(0, 4)"), json!(["a", "Enter", " ", "!"]));
}

#[test]
fn chords_edit_a_field() {
    let (chromium, device) = start_browser(
        "<form onsubmit='field.value = `submitted`; return false'><input id=field value=abc></form>",
    );
    chromium.evaluate("field.focus()");
    for (chords, expected) in [
        ("end backspace", "ab"),
        ("home delete", "b"),
        ("right shift+a space shift+1", "bA !"),
        ("ctrl+a ctrl+x", ""),
        ("ctrl+v ctrl+v", "bA !bA !"),
        ("ctrl+z", "bA !"),
        ("meta+a x", "x"),
        ("f2 escape ctrl+b", "x"),
        ("enter", "submitted"),
    ] {
        device.inject(&chords.split(' ').map(create_key).collect::<Vec<_>>()).unwrap();
        assert_eq!(chromium.evaluate("field.value"), expected, "{chords}");
    }
    assert_matches!(
        device.inject(&[create_key("a"), create_key("recents")]),
        Err(InjectError::Unsupported(PlanError::UnsupportedKey(_)))
    );
    assert_eq!(chromium.evaluate("field.value"), "submitted");
}

#[test]
fn navigation_keys_act_on_the_history() {
    let (chromium, device) = start_browser("<title>First</title>");
    chromium.show("<title>Second</title>");
    for (chord, expected) in [("back", "First"), ("alt+right", "Second"), ("f5", "Second")] {
        chromium.evaluate("if (document.title === 'Second') window.isLoaded = true");
        device.inject(&[create_key(chord)]).unwrap();
        chromium.wait_for(&format!("document.title === '{expected}'"));
    }
    chromium.wait_for("!window.isLoaded");
}

#[test]
fn element_tree_describes_the_visible_page() {
    let (_chromium, device) = start_browser(
        "<nav id=menu aria-label=Main><a id=link href=/next>Next</a></nav>
        <label>Password <input id=password type=password value=hunter2></label>
        <input id=name value=Ada><button id=disabled disabled>No</button>
        <div id=scripted onclick=''>Open</div><p id=text>Text</p>
        <div style='height:20px; overflow:auto'><p style=height:40px></p><a id=clipped href=/>A</a></div>
        <button id=hidden style=visibility:hidden>B</button>
        <button id=offscreen style='position:absolute; top:900px'>C</button>
        <div id=partial style='position:fixed; left:0; top:390px; width:50px; height:50px'></div>
        <script>text.append('\\ud83d')</script>",
    );
    let tree = device.read_elements(ELEMENTS_TIMEOUT).unwrap();
    let list_ids = |predicate: fn(&ElementNode) -> bool| {
        let ids = tree.nodes.iter().filter(|node| predicate(node)).map(|n| n.element.id.as_str());
        ids.filter(|id| !id.is_empty()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(list_ids(|_| true), "menu link password name disabled scripted text partial");
    assert_eq!(list_ids(|node| node.element.clickable), "link password name scripted");
    assert_eq!(find_node(&tree, "link").element.label(), "link “Next”");
    assert_eq!(find_node(&tree, "link").depth, find_node(&tree, "menu").depth + 1);
    assert_eq!(find_node(&tree, "password").element.name, "Password");
    assert_eq!(find_node(&tree, "partial").element.bounds.max, Point::new(50.0, 400.0));
    assert!(find_node(&tree, "name").matches("ada"), "{tree:#?}");
    assert!(!tree.nodes.iter().any(|node| node.matches("hunter2") || node.matches("•")));
}

/// Opens `url` in a new foreground tab, and returns its id.
fn open_tab(chromium: &Chromium, url: &str) -> Value {
    let mut result = chromium.call("Target.createTarget", &json!({"url": url}));
    chromium.wait_for("document.hidden");
    result["targetId"].take()
}

#[test]
fn tabs_are_listed_and_selected() {
    let (chromium, _) = start_browser("<title>Mail & more</title>");
    let url = chromium.serve("");
    open_tab(&chromium, &format!("{url}?token=secret"));
    let provider = create_provider(&format!("cdp:{}", chromium.debugging_url()));
    wait_until("both titles", || {
        let devices = provider.list_devices().unwrap();
        let infos = devices.iter().filter_map(|listed| listed.device.read_info().ok());
        let mut titles: Vec<_> = infos.map(|info| info.model).collect();
        titles.sort();
        titles == ["Mail & more", url.as_str()]
    });
    assert_eq!(chromium.evaluate("document.hidden"), true);

    let message = provider.open_device(None).unwrap_err().to_string();
    assert!(message.contains(&format!("{}  Mail & more", chromium.serial())), "{message}");
    assert!(!message.contains("secret"), "{message}");
    for address in [
        chromium.serial(),
        format!("cdp:{}#{}", chromium.debugging_url(), chromium.tab_id()[..12].to_lowercase()),
        format!("cdp:ws://127.0.0.1:{}/devtools/page/{}", chromium.port(), chromium.tab_id()),
    ] {
        let device = create_provider(&address).open_device(None).unwrap();
        assert_eq!(device.serial(), chromium.serial(), "{address}");
    }
    assert_matches!(
        provider.open_device(Some("missing")),
        Err(DeviceError::Cdp(CdpError::UnknownTab { .. }))
    );
}

#[test]
fn background_tab_is_usable_and_stays_in_the_background() {
    let (chromium, device) = start_browser(TARGET_HTML);
    open_tab(&chromium, "about:blank");
    check_target(&*device, "background tab");
    drop(device);
    chromium.wait_for("document.hidden");
}

#[test]
fn concurrent_captures_succeed() {
    let (_chromium, device) = start_browser(TARGET_HTML);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..3 {
                    let capture = device.capture(&device.read_display().unwrap()).unwrap();
                    assert_eq!(capture.decoded.size(), VIEWPORT_SIZE);
                }
            });
        }
    });
}

#[test]
fn closed_tab_receives_no_input() {
    let (chromium, _) = start_browser("");
    let tab_id = open_tab(&chromium, "about:blank");
    let provider = create_provider(&chromium.serial());
    let device = provider.open_device(tab_id.as_str()).unwrap();
    device.read_display().unwrap();
    chromium.call("Target.closeTarget", &json!({"targetId": tab_id}));
    wait_until("the tab to close", || provider.list_devices().unwrap().len() == 1);
    assert_matches!(
        device.inject(&[create_tap(9.0, 9.0)]),
        Err(InjectError::NotDelivered(DeviceError::Cdp(CdpError::TabClosed { .. })))
    );
}

#[test]
fn killed_browser_receives_no_input() {
    let (mut chromium, device) = start_browser("");
    device.read_display().unwrap();
    chromium.kill();
    assert_matches!(
        device.inject(&[create_tap(9.0, 9.0)]),
        Err(InjectError::NotDelivered(error)) if error.to_string().contains(&chromium.debugging_url())
    );
}

#[test]
fn only_the_named_address_is_contacted() {
    let other_server = block_on(MockServer::builder().start());
    let socket_url = format!("ws://{}/devtools/page/AB", other_server.address());
    let tabs = json!([{"id": "AB", "type": "page", "webSocketDebuggerUrl": socket_url}]);
    for response in [
        ResponseTemplate::new(200).set_body_json(tabs),
        ResponseTemplate::new(302).insert_header("location", other_server.uri()),
    ] {
        let server = block_on(MockServer::builder().start());
        block_on(Mock::given(matchers::path("/json/list")).respond_with(response).mount(&server));
        let device = create_provider(&format!("cdp:{}", server.uri())).open_device(None);
        let message = device.and_then(|device| device.read_display()).unwrap_err().to_string();
        assert!(message.contains(&server.uri()), "{message}");
        assert_eq!(block_on(other_server.received_requests()).unwrap().len(), 0, "{message}");
    }
}
