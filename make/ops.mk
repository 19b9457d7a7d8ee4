.PHONY: need-prometheus

# The starter's tests run the dashboard's queries and the alert rules in a real Prometheus.
check-java: need-prometheus
need-prometheus:
	scripts/need prometheus
