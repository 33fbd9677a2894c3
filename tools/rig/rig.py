"""The part of with-device that runs inside the private namespaces. Not for direct use."""

import contextlib
import ctypes
import errno
import fcntl
import os
import platform
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

RIG_DIRECTORY = Path(__file__).resolve().parent
LIBC = ctypes.CDLL(None, use_errno=True)
ADB_SERVER_ADDRESS = ("127.0.0.1", 5037)
ADB_HEADER_SIZE = 24
ADB_AUTH_TOKEN = 1
ADB_AUTH_SIGNATURE = 2
ADB_VARIABLES = (
    "ADB_SERVER_SOCKET",
    "ANDROID_ADB_SERVER_PORT",
    "ANDROID_ADB_SERVER_ADDRESS",
    "ANDROID_SERIAL",
)
# The module that implements each mock command.
MOCK_COMMANDS = {
    **dict.fromkeys(("wm", "input", "screencap", "dumpsys", "uiautomator", "getprop"), "android"),
    "getevent": "getevent",
    "screenrecord": "screenrecord",
}
DEFAULT_STATE = {
    "physical_size": "1080x2400",
    "density": "420",
    "rotation": "0",
    "sdk": "34",
    "screen": "home",
    "input.log": "",
    "commands.log": "",
}
# The adb server scans odd ports from 5555, and names each emulator after the preceding port.
PORTS = {"main": 5555, "second": 5557, "unauthorized": 5559, "offline": 5561}

RIG_FAILURE_STATUS = 125
STARTUP_TIMEOUT_SECONDS = 30
TERMINATION_GRACE_SECONDS = 1
POLL_INTERVAL_SECONDS = 0.02

PR_SET_PDEATHSIG = 1
PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
SECCOMP_MODE_FILTER = 2
SECCOMP_RET_ERRNO = 0x50000
SECCOMP_RET_ALLOW = 0x7FFF0000
BPF_LOAD = 0x20
BPF_JUMP_IF_EQUAL = 0x15
BPF_RETURN = 0x06
SIOCGIFFLAGS = 0x8913
SIOCSIFFLAGS = 0x8914
IFF_UP = 1
TCP_LISTEN_STATE = "0A"

Process = subprocess.Popen[bytes]


def exit_with_error(message: str) -> NoReturn:
    print(f"with-device: {message}", file=sys.stderr)
    sys.exit(RIG_FAILURE_STATUS)


def prctl(option: int, arg2: int, arg3: int = 0) -> None:
    if LIBC.prctl(option, *map(ctypes.c_ulong, (arg2, arg3, 0, 0))):
        raise OSError(ctypes.get_errno(), f"prctl {option}")


def set_parent_death_signal() -> None:
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", "-n", *arguments], check=True)


def list_active_interfaces() -> list[str]:
    names = []
    with socket.socket() as control_socket:
        for _, name in socket.if_nameindex():
            ifreq = fcntl.ioctl(control_socket, SIOCGIFFLAGS, struct.pack("16s24x", name.encode()))
            (flags,) = struct.unpack_from("H", ifreq, 16)
            if flags & IFF_UP:
                names.append(name)
    return names


def block_vsock() -> None:
    """Uses seccomp, since adbd listens on vsock, which a network namespace may not confine."""
    socket_syscall = {"x86_64": 41, "aarch64": 198}[platform.machine()]
    instructions = [
        (BPF_LOAD, 0, 0, 0),  # The syscall number.
        (BPF_JUMP_IF_EQUAL, 0, 3, socket_syscall),
        (BPF_LOAD, 0, 0, 16),  # The first argument.
        (BPF_JUMP_IF_EQUAL, 0, 1, socket.AF_VSOCK),
        (BPF_RETURN, 0, 0, SECCOMP_RET_ERRNO | errno.EAFNOSUPPORT),
        (BPF_RETURN, 0, 0, SECCOMP_RET_ALLOW),
    ]
    bytecode = b"".join(struct.pack("HBBI", *instruction) for instruction in instructions)
    code = ctypes.create_string_buffer(bytecode)
    sock_fprog = struct.pack("HP", len(instructions), ctypes.addressof(code))
    program = ctypes.create_string_buffer(sock_fprog)
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(program))


def find_pyav_directory() -> Path | None:
    """Returns the site-packages directory in which the python3 on the PATH finds PyAV."""
    script = "import importlib.util as u; s = u.find_spec('av'); print(s.origin if s else '')"
    result = subprocess.run(["python3", "-Ic", script], capture_output=True, text=True)
    origin = result.stdout.strip()
    return Path(origin).parents[1] if origin else None


def create_root_filesystem(adbd_directory: Path, state_directory: Path) -> None:
    """Populates the current directory with the device's mounts, links and mock commands."""
    for directory in ("system/bin", "data/local", "dev/pts", "etc", "proc", "tmp", "state"):
        os.makedirs(directory)
    read_only_mounts = {
        "usr": Path("/usr"),
        "adbd": adbd_directory,
        "etc/alternatives": Path("/etc/alternatives"),
    }
    if pyav_directory := find_pyav_directory():
        read_only_mounts["site-packages"] = pyav_directory
    for name in ("bin", "sbin", "lib", "lib64"):
        host_path = Path("/", name)
        if host_path.is_symlink():
            os.symlink(host_path.readlink(), name)
        elif host_path.is_dir():
            read_only_mounts[name] = host_path
    for mount_point, source in read_only_mounts.items():
        os.mkdir(mount_point)
        mount("--rbind", "-o", "ro", source, mount_point)
    mount("--bind", state_directory, "state")
    mount("-t", "proc", "proc", "proc")
    mount("-t", "devpts", "-o", "newinstance,ptmxmode=666", "devpts", "dev/pts")
    for name in ("null", "zero", "urandom", "tty"):
        Path("dev", name).touch()
        mount("--bind", f"/dev/{name}", f"dev/{name}")
    symlinks = {
        "dev/ptmx": "pts/ptmx",
        "dev/stdin": "/proc/self/fd/0",
        "dev/stdout": "/proc/self/fd/1",
        "dev/stderr": "/proc/self/fd/2",
        "sdcard": "/state/sdcard",
        "data/local/tmp": "/state/tmp",
        "system/bin/sh": "/bin/sh",
    }
    for name, target in symlinks.items():
        os.symlink(target, name)
    Path("etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    for name, module in MOCK_COMMANDS.items():
        script = Path("system/bin", name)
        script.write_text(
            "#!/usr/bin/python3 -IS\nimport sys\nsys.path += ['/tmp', '/site-packages']\n"
            f"import android, {module}\nandroid.run_mock('{name}', {module}.run_{name})\n"
        )
        script.chmod(0o755)
    # /tmp is writable, so Python can cache the modules' bytecode there.
    for module in set(MOCK_COMMANDS.values()):
        shutil.copyfile(RIG_DIRECTORY / f"{module}.py", f"tmp/{module}.py")


def exec_adbd(adbd_directory: Path, root: Path, state_directory: Path, port: str) -> NoReturn:
    """Replaces this process with adbd, in a chroot at `root`."""
    if list_active_interfaces() != ["lo"] or os.getpid() != 1:
        exit_with_error("not in private namespaces; use with-device")
    mount("-t", "tmpfs", "device", root)
    os.chdir(root)
    create_root_filesystem(adbd_directory, state_directory)
    library_path = ":".join(f"/{path}" for path in Path().glob("adbd/usr/lib/*/android"))
    block_vsock()
    os.chroot(".")
    os.execve(
        "/adbd/usr/lib/android-sdk/platform-tools/adbd",
        ["adbd"],
        {"PATH": "/system/bin:/usr/bin:/bin", "ADBD_PORT": port, "LD_LIBRARY_PATH": library_path},
    )


def create_auth_challenge() -> bytes:
    token = os.urandom(20)
    magic = bytes(byte ^ 0xFF for byte in b"AUTH")
    header = struct.pack("<4sIIII4s", b"AUTH", ADB_AUTH_TOKEN, 0, len(token), sum(token), magic)
    return header + token


def start_stalled_device(state: str) -> None:
    """Listens but never completes a handshake: `offline` is silent, `unauthorized` rejects keys."""

    def handle_connection(connection: socket.socket) -> None:
        stream = connection.makefile("rb")
        with contextlib.suppress(OSError):  # The adb server may disconnect at any time.
            while len(header := stream.read(ADB_HEADER_SIZE)) == ADB_HEADER_SIZE:
                command, arg0, _, payload_size = struct.unpack_from("<4sIII", header)
                stream.read(payload_size)
                is_signature = command == b"AUTH" and arg0 == ADB_AUTH_SIGNATURE
                if state == "unauthorized" and (command == b"CNXN" or is_signature):
                    connection.sendall(create_auth_challenge())

    def accept_connections() -> None:
        while True:
            connection, _ = listener.accept()
            threading.Thread(target=handle_connection, args=(connection,), daemon=True).start()

    listener = socket.create_server(("127.0.0.1", PORTS[state]))
    threading.Thread(target=accept_connections, daemon=True).start()


def query_adb_server(request: str) -> str:
    """Returns the response's payload, or an empty string if the server is not running."""
    try:
        with socket.create_connection(ADB_SERVER_ADDRESS, timeout=2) as connection:
            connection.sendall(f"{len(request):04x}{request}".encode())
            return connection.makefile("rb").read()[8:].decode()
    except OSError:
        return ""


def is_listening(port: int) -> bool:
    """Reads /proc, because adbd would treat a test connection as a host."""
    for table in Path("/proc/self/net").glob("tcp*"):
        for row in table.read_text().splitlines():
            _, local_address, _, state, *_ = row.split()
            if local_address.endswith(f":{port:04X}") and state == TCP_LISTEN_STATE:
                return True
    return False


def list_child_pids() -> list[int]:
    pids = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):  # The process has exited.
            parent_pid = int(path.read_bytes().rsplit(b")", 1)[1].split()[1])
            if parent_pid == os.getpid():
                pids.append(int(path.parent.name))
    return pids


def terminate_descendants() -> None:
    """Terminates children until none is left. As a subreaper, this process inherits orphans."""
    deadline = time.monotonic() + TERMINATION_GRACE_SECONDS
    signaled_pids = set()
    while pids := list_child_pids():
        for pid in pids:
            if time.monotonic() > deadline:
                os.kill(pid, signal.SIGKILL)
            elif pid not in signaled_pids:
                signaled_pids.add(pid)
                os.kill(pid, signal.SIGTERM)
            os.waitpid(pid, os.WNOHANG)
        time.sleep(POLL_INTERVAL_SECONDS)


def create_default_state(state_directory: Path) -> None:
    for name in ("sdcard", "tmp"):
        (state_directory / name).mkdir(parents=True, exist_ok=True)
    screens = (RIG_DIRECTORY / "screens.json").read_text()
    for name, content in (DEFAULT_STATE | {"screens.json": screens}).items():
        if not (state_directory / name).exists():
            (state_directory / name).write_text(content)


class Supervisor:
    """Runs the adb server and one adbd per device, and applies `unplugged` and `frozen`."""

    def __init__(self, adbd_directory: Path, work_directory: Path, extra_devices: set[str]) -> None:
        self.adbd_directory = adbd_directory
        self.work_directory = work_directory
        self.stalled_devices = extra_devices - {"second"}
        state_directory = Path(os.environ.get("RIG_STATE") or work_directory / "state").absolute()
        self.state_directories = {"main": state_directory}
        if "second" in extra_devices:
            self.state_directories["second"] = state_directory / "second"
        self.environment = {
            name: value for name, value in os.environ.items() if name not in ADB_VARIABLES
        }
        self.environment.update(
            RIG_STATE=str(state_directory), RIG_SERIAL="emulator-5554", ADB_USB="0", ADB_MDNS="0"
        )
        self.daemons: dict[str, Process] = {}
        self.frozen_daemons: set[Process] = set()
        self.pending_signals: list[int] = []
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(signal_number, lambda number, _: self.pending_signals.append(number))

    def spawn_daemon(self, arguments: list[str | Path], **variables: str) -> Process:
        with (self.work_directory / "log").open("ab") as log:
            return subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.work_directory,
                start_new_session=True,
                preexec_fn=set_parent_death_signal,
                env=self.environment | variables,
            )

    def wait_until(self, description: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while not is_ready():
            if self.pending_signals:
                sys.exit(128 + self.pending_signals[0])
            has_crashed = any(daemon.poll() is not None for daemon in self.daemons.values())
            if has_crashed or time.monotonic() > deadline:
                log = (self.work_directory / "log").read_text(errors="replace")
                exit_with_error(f"{description} did not start\n{log[-3000:]}")
            time.sleep(POLL_INTERVAL_SECONDS)

    def wait_for_device(self, name: str, state: str) -> None:
        entry = f"emulator-{PORTS[name] - 1}\t{state}\n"
        self.wait_until(f"the {name} device", lambda: entry in query_adb_server("host:devices"))

    def start_adbd(self, name: str) -> None:
        port = PORTS[name]
        unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
        script = [sys.executable, "-IB", str(RIG_DIRECTORY / "rig.py"), "adbd"]
        paths = [self.adbd_directory, self.work_directory / "root", self.state_directories[name]]
        self.daemons[name] = self.spawn_daemon([*unshare, *script, *paths, str(port)])
        self.wait_until("adbd", lambda: is_listening(port))
        query_adb_server(f"host:emulator:{port}")

    def apply_device_state(self) -> None:
        for name, state_directory in self.state_directories.items():
            if (state_directory / "unplugged").exists():
                if name in self.daemons:
                    self.daemons[name].kill()
                    self.daemons.pop(name).wait()
                continue
            if name not in self.daemons:
                self.start_adbd(name)
            daemon = self.daemons[name]
            should_freeze = (state_directory / "frozen").exists()
            if should_freeze != (daemon in self.frozen_daemons):
                os.killpg(daemon.pid, signal.SIGSTOP if should_freeze else signal.SIGCONT)
                self.frozen_daemons ^= {daemon}

    def start(self) -> None:
        (self.work_directory / "root").mkdir()
        for state_directory in self.state_directories.values():
            create_default_state(state_directory)
        self.apply_device_state()
        for state in self.stalled_devices:
            start_stalled_device(state)
        home = str(self.work_directory)
        self.spawn_daemon(["adb", "server", "nodaemon"], HOME=home, TMPDIR=home)
        self.wait_until("the adb server", lambda: bool(query_adb_server("host:version")))
        for name, daemon in self.daemons.items():
            if daemon not in self.frozen_daemons:
                self.wait_for_device(name, "device")
        for state in self.stalled_devices:
            self.wait_for_device(state, state)

    def run_command(self, command: list[str]) -> int:
        """Returns the exit status of `command`, by the shell's conventions."""
        try:
            child = subprocess.Popen(
                command, env=self.environment, close_fds=False, preexec_fn=set_parent_death_signal
            )
        except OSError as error:
            print(f"with-device: {command[0]}: {error.strerror}", file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126
        while (status := child.poll()) is None:
            while self.pending_signals:
                child.send_signal(self.pending_signals.pop())
            self.apply_device_state()
            time.sleep(POLL_INTERVAL_SECONDS)
        return status if status >= 0 else 128 - status

    def stop(self) -> None:
        for daemon in self.daemons.values():
            daemon.kill()
        terminate_descendants()


def run_with_device(adbd_directory: Path, command: list[str]) -> int:
    if list_active_interfaces():
        exit_with_error("not in a new network namespace; use with-device")
    extra_devices = {name for name in os.environ.get("RIG_EXTRA", "").split(",") if name}
    if unknown_devices := extra_devices - {"second", "unauthorized", "offline"}:
        exit_with_error(
            f"invalid RIG_EXTRA: expected second, unauthorized or offline, got {unknown_devices}"
        )
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    if Path("/dev/bus/usb").is_dir():
        mount("-t", "tmpfs", "no-usb", "/dev/bus/usb")  # Hides any connected phone.
    prctl(PR_SET_CHILD_SUBREAPER, 1)

    work_directory = Path(tempfile.mkdtemp(prefix="tapscope-rig-"))
    supervisor = Supervisor(adbd_directory, work_directory, extra_devices)
    try:
        supervisor.start()
        return supervisor.run_command(command)
    finally:
        supervisor.stop()
        shutil.rmtree(work_directory, ignore_errors=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["run", adbd_path, *command_line]:
            sys.exit(run_with_device(Path(adbd_path), command_line))
        case ["adbd", adbd_path, root_path, state_path, adbd_port]:
            exec_adbd(Path(adbd_path), Path(root_path), Path(state_path), adbd_port)
        case _:
            exit_with_error("invalid arguments; use with-device")
