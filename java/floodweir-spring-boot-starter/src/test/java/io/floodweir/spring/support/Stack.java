package io.floodweir.spring.support;

/** The web server under a test application. */
public enum Stack {
  /** Spring MVC on Tomcat. */
  TOMCAT,
  /** WebFlux on Reactor Netty. */
  NETTY,
}
