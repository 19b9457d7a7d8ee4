.PHONY: check-spring

check: check-spring

demo: jni
	scripts/need curl
	$(REACTOR) --quiet --projects :spring-shop --also-make -Dmaven.test.skip package
	examples/spring-shop/demo.sh

# The reactor has run the starter's tests on Boot 4 and 3.5, and packaged the shop.
check-spring: check-java
	scripts/need curl
	examples/spring-shop/demo.sh
