//! Measures the live view, captures and input on the Android rig, whose mocks share the CPU.
//!
//! ```sh
//! cargo bench --bench live --no-run    # prints the executable's path
//! tools/rig/with-device EXECUTABLE     # with PyAV in the python3 on the PATH
//! ```

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use tapscope::{
    action::Gesture,
    device::{
        AdbDevice, AdbServer, Device, Input, InputRequest, InputSource, LiveImageKind, send,
        stream_live_images,
    },
    geometry::Point,
    support::CancellationToken,
};

const WARM_UP_DURATION: Duration = Duration::from_secs(3);
const STREAM_DURATION: Duration = Duration::from_secs(10);
const CAPTURE_TIMEOUT: Duration = Duration::from_secs(8);
const SAMPLE_COUNT: usize = 11;
/// Linux's `USER_HZ`.
const TICKS_PER_SECOND: f64 = 100.0;

fn main() -> Result<()> {
    // Only the rig sets these, so a real device is never tapped.
    let serial = env::var("RIG_SERIAL").context("run this under tools/rig/with-device")?;
    let state_directory = PathBuf::from(env::var("RIG_STATE")?);
    let device = AdbDevice { server: AdbServer::from_environment()?, serial };

    measure_captures(&device)?;
    measure_input_latency(&device, &state_directory)?;
    measure_live_view(&device, "still screen")?;
    fs::write(state_directory.join("animated"), "")?;
    measure_live_view(&device, "scrolling at 30 frames/s")?;
    fs::write(state_directory.join("video_error"), "unavailable")?;
    measure_live_view(&device, "scrolling, without screenrecord")
}

fn print_median(label: &str, mut measure: impl FnMut() -> Result<Duration>) -> Result<()> {
    let mut durations = (0..SAMPLE_COUNT).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    durations.sort();
    println!("{label}: median {:.0?}, minimum {:.0?}", durations[SAMPLE_COUNT / 2], durations[0]);
    Ok(())
}

fn measure_captures(device: &AdbDevice) -> Result<()> {
    let display = device.read_display()?;
    for method in AdbDevice::CAPTURE_METHODS {
        print_median(&format!("capture, {method:?}"), || {
            let start_time = Instant::now();
            device.capture_with(method, &display, CAPTURE_TIMEOUT)?;
            Ok(start_time.elapsed())
        })?;
    }
    Ok(())
}

/// Includes the display query, the capture and the screen check that precede the input.
fn measure_input_latency(device: &AdbDevice, state_directory: &Path) -> Result<()> {
    let frame = Arc::new(device.capture(&device.read_display()?)?.decoded);
    let tap = Input::press(Gesture::Tap, Point::new(540.0, 600.0));
    let request = InputRequest::new(tap, InputSource::LiveFrame(frame), None);
    print_median("send to input", || {
        fs::write(state_directory.join("screen"), "home")?;
        fs::write(state_directory.join("input.log"), "")?;
        let start_time = SystemTime::UNIX_EPOCH.elapsed()?;
        send(device, &request);
        let log = fs::read_to_string(state_directory.join("input.log"))?;
        let entry: serde_json::Value = serde_json::from_str(&log).context("no input arrived")?;
        let arrival_time = entry["time"].as_f64().context("input.log has no time")?;
        Ok(Duration::from_secs_f64(arrival_time) - start_time)
    })
}

/// The user and system CPU time of this process.
fn read_cpu_seconds() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = status.rsplit_once(')').context("invalid /proc/self/stat")?;
    let ticks = fields.split_whitespace().skip(11).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

fn measure_live_view(device: &AdbDevice, label: &str) -> Result<()> {
    let cancellation = CancellationToken::new();
    let mut updates = Vec::new();
    let (interval, cpu_seconds) = thread::scope(|scope| -> Result<_> {
        let _guard = cancellation.clone().drop_guard();
        scope.spawn(|| {
            stream_live_images(device, &cancellation, &mut |update| {
                updates.push((Instant::now(), update.map(|image| image.kind)));
            });
        });
        thread::sleep(WARM_UP_DURATION);
        let start_time = Instant::now();
        let start_cpu_seconds = read_cpu_seconds()?;
        thread::sleep(STREAM_DURATION);
        Ok((start_time..Instant::now(), read_cpu_seconds()? - start_cpu_seconds))
    })?;
    ensure!(updates.iter().all(|(_, update)| update.is_ok()), "the live view failed: {updates:?}");
    updates.retain(|(time, _)| interval.contains(time));
    let seconds = (interval.end - interval.start).as_secs_f64();
    let get_rate =
        |kind| updates.iter().filter(|(_, update)| *update == Ok(kind)).count() as f64 / seconds;
    println!(
        "live view, {label}: {:.1} video frames/s, {:.1} screenshots/s, {:.0}% of a core",
        get_rate(LiveImageKind::Video),
        get_rate(LiveImageKind::Screenshot),
        100.0 * cpu_seconds / seconds
    );
    Ok(())
}
