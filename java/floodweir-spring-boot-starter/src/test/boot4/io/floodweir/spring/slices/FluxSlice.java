package io.floodweir.spring.slices;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.springframework.boot.webflux.test.autoconfigure.WebFluxTest;

/** This version's annotation. Boot 4 moved it. */
@Retention(RetentionPolicy.RUNTIME)
@WebFluxTest
@interface FluxSlice {}
