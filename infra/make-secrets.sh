#!/usr/bin/env bash
# make-secrets.sh FILE: writes new random passwords, which only you can read. It never replaces a file.
set -euo pipefail -o noclobber
umask 077

random() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }

cat > "${1?Give the file to write, such as infra/compose/.env}" <<END
POSTGRES_PASSWORD=$(random)
PREFECT_LOGIN=admin:$(random)
RAY_TOKEN=$(random)
STORE_ACCESS_KEY=$(random)
STORE_SECRET_KEY=$(random)
TEACHER_KEY=$(random)
END
