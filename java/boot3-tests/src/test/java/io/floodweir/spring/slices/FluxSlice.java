package io.floodweir.spring.slices;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.springframework.boot.autoconfigure.security.oauth2.resource.reactive.ReactiveOAuth2ResourceServerAutoConfiguration;
import org.springframework.boot.autoconfigure.security.reactive.ReactiveSecurityAutoConfiguration;
import org.springframework.boot.test.autoconfigure.web.reactive.WebFluxTest;

/** This version's annotation, without Spring Security. Boot 4 moved it. */
@Retention(RetentionPolicy.RUNTIME)
@WebFluxTest(excludeAutoConfiguration = {ReactiveOAuth2ResourceServerAutoConfiguration.class, ReactiveSecurityAutoConfiguration.class})
@interface FluxSlice {}
