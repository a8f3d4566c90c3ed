#!/bin/sh
# Install or upgrade Leafwatch as a service on Raspberry Pi OS or Debian. State is kept.
set -eu

usage() {
    echo "usage: sudo $0 node [SETTINGS.toml]        the daemon"
    echo "       sudo $0 node-once [SETTINGS.toml]   one capture at each boot"
    echo "       sudo $0 collector"
    exit "$1"
}

fail() {
    echo "$0: $1" >&2
    exit 1
}

here=$(cd "$(dirname "$0")" && pwd)
venv=/opt/leafwatch
settings=/etc/leafwatch/node.toml
given=${2:-}
case ${1:-} in
    node) user=leafwatch-node unit=leafwatch-node.service rival=leafwatch-node-once.timer ;;
    node-once) user=leafwatch-node unit=leafwatch-node-once.timer rival=leafwatch-node.service ;;
    collector) user=leafwatch-collector unit=leafwatch-collector.service ;;
    -h | --help) usage 0 ;;
    *) usage 2 >&2 ;;
esac
[ "$(id -u)" = 0 ] || fail "run this with sudo"
if [ $user = leafwatch-node ] && [ ! -f "${given:-$settings}" ]; then
    fail "there is no ${given:-$settings}: give the file that \`leafwatch fleet enroll\` wrote"
fi
umask 022

if [ $user = leafwatch-node ]; then
    packages="python3-venv python3-numpy modemmanager polkitd" extra=""
else
    packages="python3-venv mosquitto" extra="[server]"
fi
apt-get update
if [ $user = leafwatch-node ] && apt-cache show python3-picamera2 >/dev/null 2>&1; then
    packages="$packages python3-picamera2"
fi
if [ "$(dpkg --print-architecture)" = armhf ]; then
    packages="$packages python3-opencv"
fi
# shellcheck disable=SC2086
apt-get install --yes --no-install-recommends $packages

# picamera2 is built against the system's NumPy, and breaks if pip brings another.
/usr/bin/python3 -m venv --system-site-packages $venv
/usr/bin/python3 - >$venv/constraints.txt <<'PYTHON'
import importlib.util

if importlib.util.find_spec("numpy"):
    import numpy

    print(f"numpy=={numpy.__version__}")
    if numpy.__version__.startswith("1."):
        print("opencv-python-headless<4.12")
PYTHON
# /tmp may be a small RAM disk.
TMPDIR=/var/tmp $venv/bin/pip install --no-cache-dir --prefer-binary \
    --constraint $venv/constraints.txt "$(dirname "$here")$extra"
ln -sf $venv/bin/leafwatch /usr/local/bin/leafwatch

id $user >/dev/null 2>&1 ||
    useradd --system --user-group --home-dir /var/lib/$user --shell /usr/sbin/nologin $user
install -d -o $user -g $user -m 700 /var/lib/$user
install -m 644 "$here"/leafwatch-*.service "$here"/leafwatch-*.timer /etc/systemd/system/

if [ $user = leafwatch-collector ]; then
    systemctl daemon-reload
    systemctl try-restart $unit
    echo "For a new collector, now run:"
    echo "  sudo -u $user leafwatch server init --data /var/lib/$user --host ADDRESS"
    echo "  sudo systemctl enable --now leafwatch-broker $unit"
    exit
fi

usermod --append --groups video $user
install -D -m 644 -t /etc/polkit-1/rules.d "$here"/50-leafwatch-modem.rules
if [ -n "$given" ] && [ "$(realpath "$given")" != $settings ]; then
    install -D --backup=numbered -m 600 "$given" $settings
fi
chown root:$user $settings
chmod 640 $settings
systemctl daemon-reload
systemctl disable --now $rival
systemctl stop $unit
systemctl enable $unit
runuser -u $user -- $venv/bin/leafwatch node check --config $settings ||
    echo "Mend what failed above, then run: sudo systemctl restart $unit"
systemctl start $unit
