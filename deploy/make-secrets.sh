#!/bin/sh
# Makes zonat's token, a self-signed certificate with its key, and Ray's token.
#   make-secrets.sh FOLDER [HOST_NAME...]
# The certificate is for this machine, for the service `zonat` of Compose and Kubernetes, and for each name given.
set -eu

folder=${1:?usage: make-secrets.sh FOLDER [HOST_NAME...]}
shift
names=IP:127.0.0.1,DNS:localhost,DNS:zonat
for name in "$@"; do
    case $name in
        *[!0-9.]*) names=$names,DNS:$name ;;
        *) names=$names,IP:$name ;;
    esac
done

mkdir -m 700 "$folder"  # fails if it exists, so that secrets in use are never replaced
cd "$folder"
openssl rand -hex 32 > token
openssl rand -hex 32 > ray-token
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825 \
    -subj /CN=zonat -addext "subjectAltName=$names" -keyout key.pem -out cert.pem
# The folder keeps other users out. Compose mounts each file by itself, for a container's user with another id.
chmod 644 token ray-token key.pem cert.pem
