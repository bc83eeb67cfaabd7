# shellcheck shell=bash
# TensorFlowOnSpark finds its own address by connecting to a public DNS server. Here it must use
# loopback.
sed -i 's/"8\.8\.8\.8"/"127.0.0.1"/' "${prefix:?}"/lib/python*/site-packages/tensorflowonspark/util.py &&
    grep -q 'connect(("127.0.0.1"' "$prefix"/lib/python*/site-packages/tensorflowonspark/util.py
