package io.floodweir.spring.slices;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.springframework.boot.autoconfigure.security.oauth2.resource.servlet.OAuth2ResourceServerAutoConfiguration;
import org.springframework.boot.autoconfigure.security.servlet.SecurityAutoConfiguration;
import org.springframework.boot.test.autoconfigure.web.servlet.WebMvcTest;

/** This version's annotation, without Spring Security. Boot 4 moved it. */
@Retention(RetentionPolicy.RUNTIME)
@WebMvcTest(excludeAutoConfiguration = {OAuth2ResourceServerAutoConfiguration.class, SecurityAutoConfiguration.class})
@interface MvcSlice {}
