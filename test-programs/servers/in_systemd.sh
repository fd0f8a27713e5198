#!/usr/bin/env bash
# Boots a systemd of its own, in namespaces where it sees none of this machine's units, and has it run
# the script given as argument, in this folder. It takes root.
set -euo pipefail

if [[ $1 != --inside ]]; then
  group=$(findmnt -nf -t cgroup2 -o TARGET)/unbury-test-$$
  mkdir "$group"
  trap 'find "$group" -depth -type d -delete' EXIT
  (
    echo "$BASHPID" >"$group/cgroup.procs"
    exec timeout -s KILL 120 unshare --mount --pid --cgroup --net --uts --ipc --fork --kill-child --mount-proc bash "$0" --inside "$1"
  ) </dev/null
  exit
fi

for folder in /run /etc/systemd /lib/systemd/system /lib/systemd/system-generators /usr/local/lib /var/lib /var/log /var/tmp; do
  mount -t tmpfs -o mode=755 none "$folder"
done
for folder in /proc/sys /sys; do
  mount --bind "$folder" "$folder"
  mount -o remount,bind,ro "$folder"
done
mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs -o mode=755 none /dev
for device in null:3 zero:5 random:8 urandom:9; do mknod -m 666 "/dev/${device%:*}" c 1 "${device#*:}"; done
mkdir /etc/systemd/system
for target in sysinit basic; do printf '[Unit]\nDefaultDependencies=no\n' >"/etc/systemd/system/$target.target"; done
cat >/etc/systemd/system/script.service <<UNIT
[Unit]
SuccessAction=exit-force
FailureAction=exit-force
[Service]
WorkingDirectory=$PWD
ExecStart=/bin/bash -ex $2
StandardOutput=file:$PWD/log
UNIT
export container="test"
exec /lib/systemd/systemd --system --unit=script.service --log-target=null
