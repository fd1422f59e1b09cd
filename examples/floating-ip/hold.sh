#!/bin/sh
# Keeps an IPv4 address on the leader. Run this on every host, as root:
#
#   muster run --leader --restart -- ./hold.sh 192.0.2.10/24 eth0
set -eu
address=$1 device=$2

trap 'ip address del "$address" dev "$device"' EXIT
trap 'exit 0' TERM INT

while :; do
	# The kernel drops the address by itself if this script is killed.
	ip address replace "$address" dev "$device" valid_lft 2 preferred_lft 2
	# Tell the neighbours where it is.
	arping -q -U -c 1 -I "$device" "${address%/*}" &
	sleep 1 &
	wait # Unlike a command in the foreground, this gives way to a signal at once.
done
