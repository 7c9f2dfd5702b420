#!/bin/bash
# A job array of workers, which need no Ray. See docs/deploy.md.
#   export ZONAT_SERVER=login1:50051
#   sbatch deploy/work.sbatch study.toml SECRETS_FOLDER
#SBATCH --job-name=zonat
#SBATCH --array=1-100
#SBATCH --cpus-per-task=1
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --output=zonat-%A_%a.log
# Two minutes before the limit, only the worker is told to stop. It hands its trial back, so no budget is lost.
#SBATCH --signal=B:TERM@120
set -euo pipefail

usage="usage: sbatch work.sbatch STUDY_FILE SECRETS_FOLDER"
study=${1:?$usage}
secrets=${2:?$usage}

exec zonat work "$study" --server "${ZONAT_SERVER:?set it to the HOST:PORT of zonat serve}" \
    --token-file "$secrets/token" --tls-ca "$secrets/cert.pem"
