#!/bin/sh
# Stands in a lab host for OpenSM and each diagnostic tool, and attaches the real program to the simulator.
# There a program sees one port, so the port that its arguments choose is looked up here and not passed on.
. /usr/lib/fabricops-lab/environment
program=${0##*/}
real=${FABRICOPS_LAB_PROGRAM:-$lab/real/$program}
device='' port='' guid='' config=/etc/opensm/opensm.conf

if [ "$program" = opensm ]; then
    previous=''
    for argument; do
        case $previous in -g | --guid) guid=$argument ;; -F | --config) config=$argument ;; esac
        case $argument in --guid=*) guid=${argument#*=} ;; --config=*) config=${argument#*=} ;; esac
        previous=$argument
    done
    if [ -z "$guid" ] && [ -f "$config" ]; then
        guid=$(sed -n 's/^guid[[:space:]]\{1,\}\(0x[[:xdigit:]]*\).*/\1/p' "$config" | tail -n 1)
    fi
    guid=$(echo "$guid" | sed 's/^0x0*//' | tr A-F a-f)
else
    left=$#
    while [ "$left" -gt 0 ]; do
        argument=$1 left=$((left - 1))
        shift
        case $argument in
        -C | --Ca) [ "$left" -gt 0 ] && device=$1 left=$((left - 1)) && shift ;;
        -P | --Port) [ "$left" -gt 0 ] && port=$1 left=$((left - 1)) && shift ;;
        --Ca=*) device=${argument#*=} ;;
        --Port=*) port=${argument#*=} ;;
        -C*) device=${argument#-C} ;;
        -P*) port=${argument#-P} ;;
        *) set -- "$@" "$argument" ;;
        esac
    done
fi

while read -r its_device its_port its_guid node fabric; do
    if [ "${device:-$its_device} ${port:-$its_port} ${guid:-$its_guid}" = "$its_device $its_port $its_guid" ]; then
        break
    fi
done </var/lib/fabricops-lab/root/simulated-ports
if [ -z "$node" ]; then
    # No such port, which the real program says best.
    exec "$real" ${device:+-C "$device"} ${port:+-P "$port"} "$@"
fi

if [ "$program" != opensm ]; then
    # The simulator has ten seats. Five are for tools, and a sixth tool waits.
    for seat in 0 1 2 3 4 none; do
        [ $seat = none ] && exec 9>>"$lab/seats/$(($$ % 5))" && flock 9 && break
        exec 9>>"$lab/seats/$seat" && flock --nonblock 9 && break
    done
fi
# umad2sim writes a folder of its own where it runs.
if [ "$PWD" = / ] || [ ! -w . ]; then
    cd /run/fabricops-lab || exit
fi
export FABRICOPS_LAB_SEAT SIM_HOST="$node" IBSIM_SOCKNAME="$fabric" LD_PRELOAD="$preload"
case "$program $*" in
"ibportstate "*" disable" | "ibportstate "*" enable")
    # The simulator notes the port's new state, and leaves its link as it is. The lab's supervisor does the rest.
    nsenter --net="$lab/network" "$real" "$@"
    status=$?
    shift $(($# - 2))
    request=$(mktemp "$lab/seats/port-$1-XXXXXX")
    while [ -e "$request" ]; do sleep 0.1; done
    exit $status
    ;;
esac
exec nsenter --net="$lab/network" "$real" "$@"
