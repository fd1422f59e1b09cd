#!/bin/sh
# Runs a job on one host, once a day. Give every host this line in its crontab:
#
#   30 2 * * * /usr/local/bin/nightly.sh /usr/local/bin/report
#
# The first host to get the lock runs the job. The others skip it and exit 0,
# and so does a host whose cron fires late. One that is cut off for an hour exits 125.
exec muster run --wait 1h --once "$(date +%F)" nightly -- "$@"
